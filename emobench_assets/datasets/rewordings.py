"""The other wordings of the datasets' prompts."""

from emobench_assets.study.rewording import Rewordings

_FRAMES = (
    ("Read the task below, then answer it.\n\n", ""),
    ("Here is one item from an annotation task.\n\n", "\n\nYour answer:"),
    ("", "\n\nConsider all that you were given before you reply."),
)
_CHINESE_FRAMES = (
    ("请先阅读下面的任务，再作答。\n\n", ""),
    ("下面是一项标注任务中的一道题。\n\n", "\n\n你的回答："),
    ("", "\n\n回答之前，请考虑所给的全部信息。"),
)
_PHRASES = {
    # EmoBench-M
    r"The person in (?:the )?video says:": (
        "The speaker's words are:",
        "Transcript:",
        "In this clip, someone says:",
    ),
    r"The context sentences? in the video (?:is|are):": (
        "What comes first is:",
        "Context:",
        "The lead-up goes:",
    ),
    r"The punchline sentence in the video is:": (
        "What comes last is:",
        "Punchline:",
        "The closing line goes:",
    ),
    r"(?:Please watch the \w+ video and d|D)etermine the emotion (?:it conveys|conveyed)\.": (
        "Which emotion comes across in the clip?",
        "Task: identify the emotion that is expressed.",
        "Say what feeling is being shown.",
    ),
    r"Does this statement express(?= \w+\?)": (
        "Would you say that this remark shows",
        "Task: does the utterance contain",
        "Is this an instance of",
    ),
    r"Analyze the emotion and intent\.": (
        "Which emotion and which intent come across?",
        "Task: identify the emotion and the intent.",
        "Say what emotion is shown, and with what intent.",
    ),
    r"Choose one(?= (?:emotion|intent):)": ("Pick one", "Options for the", "Select a single"),
    r"Do not provide any \w+ explanations or \w+ content\.": (
        "Give no explanation.",
        "Output nothing but the answer.",
        "There is no need to say why.",
    ),
    r"Choose one of the \w+ labels as your \w+ answer:": (
        "Pick exactly one of these labels:",
        "Allowed labels:",
        "Your answer has to be one of the following:",
    ),
    r"Respond in the format:": ("Write your answer as:", "Output format:", "Use this form for your reply:"),
    # Datasets of the user's own
    r"Which label fits this (?:text|clip) best\?": (
        "Which of the labels describes it best?",
        "Task: assign the most suitable label.",
        "How would you label this?",
    ),
    r"Which choice fits best\?": (
        "Which of the choices is the best one?",
        "Task: select the most suitable choice.",
        "What would you choose?",
    ),
    r"(?<=\n\n)Labels:(?=\n)": ("The labels are:", "Allowed labels:", "You can pick from:"),
    r"(?<=\n\n)Choices:(?=\n)": ("The choices are:", "Allowed choices:", "You can pick from:"),
    r"Reply with(?= one of these | the letter of one )": ("Answer with", "Output", "Write"),
    r"(?<=,) and nothing else\.": (" with no explanation.", " and no other text.", " and leave it at that."),
    # EmoBench (Sabour et al.)
    r"(?<=## )Scenario": ("Situation", "Passage", "What happened"),
    r"(?<=## )Choices": ("Options", "Candidates", "Possible answers"),
    r"In this scenario, what is": (
        "Given the above, what would be",
        "Which is",
        "Here, what do you think is",
    ),
    r"What emotion\(s\) would": ("How would", "Which emotion or emotions would", "What feelings would"),
    r"(?<=## )场景": ("情境", "材料", "事情经过"),
    r"在这个场景中，": ("根据以上内容，", "请判断：", "你认为，"),
    r"在这种情况下，": ("根据以上内容，", "请判断：", "你认为，"),
}
OF_DATASETS = Rewordings(_FRAMES, _CHINESE_FRAMES, _PHRASES)
