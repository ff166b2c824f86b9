"""The other words for EmoBench-M's labels: only their forms and exact synonyms, as "excited" lies between two."""

from itertools import product

from emobench_assets.samples.datasets import Synonyms

_POLES = {"negative": "negative|消极|负面|负向", "positive": "positive|积极|正面|正向"}
_DEGREES = {
    "strong": "strong |strongly |very |extremely |highly |强|强烈|强烈的|非常|十分|极其|极度|高度",
    "weak": "weak |weakly |slight |slightly |mild |mildly |弱|微弱|轻微|轻微的|轻度|略微|稍微|有点|略带",
}
_SHARED = (
    "neutral|neutrality|中性|中立",
    "calm|calmly|calmness|平静",
    "happy|happiness|joy|joyful|joyous|开心|高兴|快乐|喜悦|愉快",
    "sad|sadness|saddened|sorrow|sorrowful|悲伤|伤心|难过",
    "angry|anger|angered|愤怒|生气",
    "fear|fearful|afraid|scared|frightened|恐惧|害怕",
    "surprise|surprised|惊讶|吃惊|惊奇",
    "disgust|disgusted|厌恶",
    "worried|worry|担心|担忧",
    f"{_POLES['negative']}|negativity",
    f"{_POLES['positive']}|positivity",
    *(
        "|".join([*map("".join, product(degrees.split("|"), words.split("|"))), f"{pole} ({degree})"])
        for (degree, degrees), (pole, words) in product(_DEGREES.items(), _POLES.items())
    ),
    "questioning|question|提问|询问|质疑",
    "agreeing|agreement|agree|同意|赞同",
    "acknowledging|acknowledgement|acknowledgment|acknowledge|确认|认可",
    "encouraging|encouragement|encourage|鼓励",
    "consoling|consolation|console|安慰",
    "suggesting|suggestion|suggest|建议",
    "wishing|wish|祝愿|祝福",
)
_YES, _NO = "true|yes|yep|是|是的|对|對|真", "false|no|nope|否|不|不是|不是的|没有|假"
_NOT = ("not ", "not a ", "no ", "non ", "non", "un", "不", "不是", "非", "无", "没有")
# What a true-or-false dataset asks about: to name it is true, and to deny it is false.
_ASKED = {
    "funny": "funny|humorous|humourous|humor|humour|幽默|幽默感|有幽默|好笑|搞笑",
    "MUSTARD": "sarcastic|sarcasm|讽刺|反讽",
}


def synonyms_for(dataset: str) -> Synonyms:
    if asked := _ASKED.get(dataset):
        denied = map("".join, product(_NOT, asked.split("|")))
        return (*f"{_YES}|{asked}".split("|"),), (*_NO.split("|"), *denied)
    return tuple(tuple(group.split("|")) for group in _SHARED)
