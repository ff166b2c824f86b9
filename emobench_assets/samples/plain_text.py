"""Reduces a reply to what can be its answer. Every pattern is anchored or bounded, so the time is linear."""

import re
import unicodedata

from emobench_assets.samples.label_words import ASKED, TOPIC_ADJECTIVES, TOPIC_NOUNS

_CHARACTERS = str.maketrans(
    {"‘": "'", "’": "'", "_": " ", "。": ".", "、": ",", "—": " - ", "–": " - "}
    | dict.fromkeys("“”「」『』", '"')
    | dict.fromkeys("*`$~\u200b\ufeff")
    | dict(
        zip(
            "開興樂悅傷難過憤氣懼驚訝厭惡擔憂極負積諷緒靜沒強輕為",
            "开兴乐悦伤难过愤气惧惊讶厌恶担忧极负积讽绪静没强轻为",
            strict=True,
        )
    )
)
_SAYS = r"(?:says?|said|saying|phrase|line|words|statement|sentence|asks?|asking|shouts?|exclaims?|uttering)"
_QUOTATION = re.compile(r""""[^"\n]{1,300}"|(?<![a-z0-9])'(?:[^'\n]|(?<=\w)'(?=[a-z])){1,300}+'""")
_SPEECH = re.compile(r"[!?…]|(?:\w+\W+){2}\w|[^\W\da-z]{5}")
_FIELD_OR_LINE = re.compile(r"""(?:\A|['"][ ]?[:=]|[\n\[{]|['"],) ?\Z""")
_CLAUSE = r"(?<![^.!?\n:}])"
_IN_SENTENCE = r"[^.!?\n]"
_BUT = r"\b(?:but|however|yet|actually|on reflection)\b|但|其实|实际上"
_SUPPOSES = (
    r"(?:if|had) (?:s?he|they|there|the|his|her|their|it|this|you(?! (?:need|want|insist|require|force)))\b"
)
_AT_FIRST = r"\b(?:at first|first (?:thought|impression)|initial guess|initially|on the surface|usually)\b|表面上|看似"


def _compiled(*rewrites: tuple[str, str]) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern), replacement) for pattern, replacement in rewrites]


_MARKUP = _compiled(
    (r"\\(?:text|textbf|mathrm)\{([^{}]{0,80})\}", r"\1"),
    (r"\\boxed\{([^{}]{0,80})\}", r"\nfinal answer: \1\n"),
    (r"<\|begin of box\|>([^<>]{0,80})<\|end of box\|>", r"\nfinal answer: \1\n"),
    (r"</?(?:video|image|b|i|s|em|strong)>", ""),
    (r"<(\w{1,20})>([^<>]{1,80})</\1>", r"\n\1: \2\n"),
    (r"\\n|<(?:p|br ?/?)>", "\n"),
    (r"\\|<[|/][^<>\n]{1,30}>|<(?:eos|end of \w+)>", ""),
    (r"[^\S\n]{2,}|[^\S\n ]", " "),
    (r" \n\s*|\n\s+", "\n"),
    # "Sarcasm" as a heading is a key, and "Sarcastic:" before a sentence is a verdict.
    (rf"# ({TOPIC_NOUNS})\n", r"\1:\n"),
    (rf"(?m)^((?:not )?(?:{TOPIC_ADJECTIVES})): (?!yes|no|true|false|if)(?=(?:\S{{1,30}} ){{3}})", r"\1\n"),
)
_WORDING = _compiled(
    (r"#+ ?", ""),
    (r"(?:^|\n)(?:[-•+]|\d{1,2}[.)]|\(?[a-h][.)]) ", ", "),
    (r"can(?:'t| not)\b", "cannot"),
    (r"n't\b", " not"),
    (r"\bi'm\b", "i am"),
    (r"\be\.g\.,?", "for example"),
    (r"\b(positive|negative) \((weak|strong)\)", r"\2 \1"),
    (r"[.\n]\s?(?=(?:or|alternatively)\b)", " or "),
    # Another sample's words, options and examples.
    (r"person in (?:the )?video says:[^\n{]{0,1000}", "\n"),
    (r"(?:choose|select|pick) (?:one|from)[^.\n:]{0,80}:", "\noptions:"),
    (r"(?:format|example)[:,]? ?\{[^{}]{0,80}\}(?=[^{]{0,400}\{)", "\n"),
    (rf"""\b{_SAYS}(?<!\bi say)(?<!would say)(?<!'d say)[,:]? (['"])[^'"\n]{{0,80}}\1""", "says"),
    # A yes or no to another question than the prompt's, and then every question.
    (rf"{_CLAUSE}(?:(?!{ASKED})[^.!?\n:}}…])++(?:\?\s?(?:yes|no)\b|:\s?(?:yes|no)(?=\.?(?:\n|\Z)))", "\n"),
    (rf"{_CLAUSE}[^.!?\n:}}]*+\?", "\n"),
    # What would be so in another case, or once the user has said more.
    (
        rf"{_CLAUSE}[ (]?{_SUPPOSES}(?={_IN_SENTENCE}{{0,200}}\b(?:[wc]ould|might|can|will)\b){_IN_SENTENCE}*+",
        "\n",
    ),
    (rf"(?:\bplease (?:provide|describe|share|upload)|请(?:描述|提供|上传)){_IN_SENTENCE}*+", "\n"),
    # A first impression that the reply then turns from, and what the words say as against what they mean.
    (
        rf"{_CLAUSE}(?=(?:(?!{_BUT}){_IN_SENTENCE}){{0,25}}(?:{_AT_FIRST}))"
        rf"(?:(?!{_BUT}){_IN_SENTENCE}){{1,200}}+(?=\W{{0,3}}(?:{_BUT}))",
        "\n",
    ),
    (rf"{_CLAUSE} ?the (?:literal \w{{1,20}}|wording) is [^,;.!\n]*+", "\n"),
    (
        r"\b(the (?:statement|praise|claim|compliment|remark) is) (?:\w{1,20}ly )?(?:true|false)(?=[,;]| and)",
        r"\1",
    ),
    # Remarks in brackets, and idioms.
    (r"\((?!or\b|maybe|possibly|perhaps)(?:[^()\s]{1,30} ){2}[^()\n]{1,200}\)", ""),
    (r"\b(?:i am|i'd be|i would be|i'll be)(?: \w{1,12})? (?:happy|afraid|positive|worried|sad)\b", ""),
    (r"\b(?:happy to (?:help|assist)|i fear|sad to say|do not worry|not (?:only|just))\b", ""),
    (r"\b(?:(?:no|without a|without) doubt|no (?:problem|idea)|to (?:my|no one's) surprise)\b", ""),
)


def fold(text: str) -> str:
    """In lower case, with one spelling for each sign."""
    return unicodedata.normalize("NFKC", text).lower().translate(_CHARACTERS)


def tidy(text: str) -> str:
    """Folded, without markup or blank lines."""
    text = fold(text)
    for pattern, replacement in _MARKUP:
        text = pattern.sub(replacement, text)
    return text.strip()


def without_speech(text: str) -> str:
    """A quotation of more than a label's length is the clip's words, unless it is a field or a whole line."""
    return _QUOTATION.sub(_unless_speech, text)


def plain_text(text: str) -> str:
    """A `tidy` text without questions, asides or anything else that cannot be its answer."""
    for pattern, replacement in _WORDING:
        text = pattern.sub(replacement, text)
    return text.strip(" \n,")


def _unless_speech(found: re.Match[str]) -> str:
    before = found.string[max(0, found.start() - 5) : found.start()]
    return "…" if _SPEECH.search(found[0]) and not _FIELD_OR_LINE.search(before) else found[0]
