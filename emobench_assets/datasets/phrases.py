"""The phrases by which the label reader finds an answer. They know no label, and none can take quadratic time.

They match `spelled_out` text: English, Chinese, and the word for "answer" in a few more languages.
"""

import re

_ADVERB = (
    r"(?:(?!(?:hard|bare|scarce|usual|unlike|literal|initial|normal|typical|partial|part|brief)ly)\w{2,18}ly|most|more"
    r"|very|quite|rather|somewhat|pretty|indeed|overall|still|just|only|therefore|thus|then|best|here|daher|donc)"
)
_IS = r"(?:is|are|(?:[wc]ould|should|must|will|can|may|might)(?: \w+ly| best)? be|(?:seems|appears)(?! to (?!be)))"
_ANSWER = (
    r"(?:answer|label|option|choice|letter|class|category|classification|prediction|verdict|rating|(?<=best )fit"
    r"|(?<=my )pick|antwort|respuesta|réponse|resposta|risposta|ответ)"
)
_TOPIC = r"(?:emotions?|emotional (?:state|tone)|sentiment|feeling|mood|polarity|intent(?:ion)?|stance|cause)"
_RESULT = r"(?:tone|score|result|output|response|conclusion|decision|assessment|judge?ment)"
_SAMPLE = (
    r"(?:speaker|writer|author|person|poster|user|customer|caller|reviewer|narrator|individual|man|woman|text|post"
    r"|tweet|message|review|sentence|statement|utterance|remark|comment|passage|clip|video|audio|voice|tone)"
)
# These turn "the answer" or "the text" into something else.
_ELSE = (
    r"(?:wrong|incorrect|opposite|surface|literal|first|second(?:ary)?|initial|opening|other|another"
    r"|alternative|least|next|possible|previous|original|half|part|each|every)\b"
)
_THE_SAMPLE = (
    r"\W*(?:(?:and|so|thus|therefore) )?(?:(?:i (?:do not )?(?:think|believe)|it (?:seems|appears)) (?:that )?)?"
    rf"(?:(?:the|this) (?:\w[\w']* ){{0,2}}{_SAMPLE}(?: (?:in|of) (?:the|this) \w+| …)?|s?he|they|it|th(?:is|at|ere))"
)
_THE_SAMPLE_CJK = r"(?:说话[人者]|作者|用户|[他她]|这[句段条]?[话评]?论?)(?![的想让])"
_CHOOSE = (
    r"(?:cho[os]|pick|select|go(?:ing)? (?:with|for)|lean|opt|settl|recommend|classif|label|tag|categori|rat(?:e|ing)"
    r"|give|call|put|fil|plac|mark|flag|assign|assess|identif|describ|conclud|say|answer|vote)"
)
_WORD = (
    r"(?!(?:i|it|s?he|they|we|you|this|that|there|here|as|in|to|from|let|not?|based|some|his|her)\b)[a-zà-ӿ]+"
)
_NEXT_WORD = r"(?: (?!(?:is|are|was|the|an?|his|her|their|my|to|it|has|would)\b)[a-zà-ӿ]+)"
_CLOSERS = r"['\")\]>】»]{0,3}+"

# The reply as a whole.
ONLY_A_LABEL = re.compile(
    r"""(?:json\n)?(?:\{\s?['"])?(?:(?:answer|label|emotion|sentiment)['"]?: ['"]?)?([\w ]{1,40})['".]?\s?\}?"""
)
NEXT_SAMPLE = re.compile(r"""\n(?:next )?(?:question|q|input|text|问题) ?\d{0,3}:| says: (?!['"])""")
QUOTATION = re.compile(
    r""""[^"\n]{1,300}"|(?<![a-z0-9])'(?:[^'\n]|(?<=\w)'(?=[a-z])){1,300}+'|(?<=says: )[^'"\n.!?{][^\n.!?{]*+"""
)
SPEECH = re.compile(r"[!?…]|(?:\w+\W+){2}\w|[^\W\da-zà-ӿ]{5}")
OPENS_VALUE = re.compile(r"""(?:\A|['"] ?[:=]|[\n\[{]|['"],) ?\Z""")
NEW_SENTENCE = re.compile(
    r"""(?<=[.!?]['"]) (?:th(?:e|is|at|ey|us|ere\w*)|it|s?he|so|hence|i|overall|answer)\b"""
)
COURTESY = re.compile(
    r"(?<![^.!?\n]) ?(?:(?:sure, )?(?:i(?:'d| would| am|'m) (?:be )?)?(?:happy|glad|love) to (?:help|assist)"
    r"|(?:that is a )?(?:great|good) question|it is a (?:shame|pity) that|thank(?:s| you) for sharing"
    r"|(?:sure, )?i can help"
    r"|(?<=\W)(?:(?:please )?let me know|(?:i )?hope this|feel free|would you like))[^.:!?\n]{0,200}[.:!?]?"
)
PREAMBLE = re.compile(
    r"(?:sure(?: thing)?|ok(?:ay)?|certainly|absolutely|of course|well|hm+|(?:al)?right|understood|interesting|yes|no"
    r"|hello|hi|great|assistant|好的|是的)[,.!:]+\s*+|…['\")\]}]*+[.?!:\n]\W*+"
)
CORRECTION = re.compile(
    r"(?:[.!\n,;}]| -|\A) ?\(?(?:(?:but|oh|hmm|no|sorry|actually),? )?(?:(?P<sure>wait(?=[,.!:]| -| no\b| actually)"
    r"|correction|on second thoughts?|on reflection|i meant?\b|oops|等等|更正)|actually"
    r"|(?P<regrets>scratch that|that is (?:wrong|not right)|i (?:misread|was wrong|take that back)|my mistake))"
    r"(?P<retracts>\W{0,3}(?:no(?=[,.:!]| -)|that is (?:wrong|not right)|i (?:missed|overlooked|misread)|不对))?"
)

# Keys: a word for the answer or for what was asked, and then a colon or "is".
KEY = re.compile(
    rf"(?<![a-z])(?=\w)(?:(?P<answer>{_ANSWER}\b|答案|标签|选项|选择|类别|分类|答え|回答)"
    rf"|(?P<topic>(?:{_TOPIC}|{_RESULT})\b|情绪|情感|感情|意图|态度|结论|判断|结果)(?:倾向|极性|类别|标签|状态)?)"
    r"(?:(?P<colon>(?: label| detected| conveyed| expressed)?(?: \([^()\n]{2,30}\))?['\"]?(?: ?[:=→\]】]| ->? |\n))"
    rf"|(?P<gap>(?:,? (?!{_ELSE}|but\b|not?\b)[\w'\"…]+){{0,14}}?),? (?<!that )(?<!which )"
    rf"(?:(?P<hedge>(?:could|might|may) be(?! (?:best )?\w+ed\b))|{_IS}|ist|lautet|est?)\b"
    r"(?! (?:\w+ly )?(?:feel|express|experienc|show|convey|try)ing\b)|(?:应该?|最?可能)?[是为は](?!否|不是))"
)
BEFORE_KEY = re.compile(
    r"(?:\A|[,;:(|\[{]|(?<![a-z])(?:so|but|yet|and|that(?= the)|think|believe|say|thus|therefore|hence)\b"
    rf"|(?<!your )(?=final )|所以|因此)\W{{0,6}}(?:\d\W+)?(?:(?!{_ELSE}|(?:your|that|not?|facial)\b)\w[\w']* ){{0,5}}"
    r"(?:\w{0,8}的|最终|正确|最佳|主要|整体|总体)?\Z"
)
PLAIN_KEY = re.compile(
    r"\W*(?:(?:so|but|yet|and|that|think|believe|say|thus|therefore|hence|here(?:'s| is)|\d)\W+)?(?:(?:the|my|its"
    r"|this|final|correct|right|best|most|\w+(?:able|ible|ing|ed|ate)(?<!related)|overall|primary|main|(?:pre)?dominant"
    r"|closest|likely|true|real|actual|general|single|predict|die|la|[^ a-z]+"
    r"|(?P<someones>his|her|their|\w+'s)) )*[^ a-z]*"
)
"""It is the answer that is meant, and not "a close label" or "the audio emotion"."""
ASKED = {
    False: re.compile("emotion|feeling|情[绪感]|感情"),
    True: re.compile("sentiment|polarity|情[绪感]|态度"),
}
"""The topic that the labels are of, by whether one of them is "positive"."""
DEFINITE = re.compile(r"\b(?:the|my|his|her|their|its|this)\b|'s")
OWN_KEY = re.compile(r"""(?:\A|[{,])\W*(?P<words>(?:\w+ ){0,2}(?P<noun>\w+))(?P<quote>['"]?): ?['"]?\Z""")
REMARK = re.compile(rf"reason|expla|rationale|justif|confiden|note|error|analy|thought|evidence|\b{_ELSE}")

KEYS_OF_SEVERAL = (
    r"""['"][\w ]{{0,20}}?(?:{})(?: label)?['"] ?[:=]""",
    r"(?<![a-z])(?:predict )?(?:{})(?: label|标签|的答案)?(?: ?[:=]| - |\n|(?<=\d)[.,])",
    r"(?<![a-z])(?:and )?(?:the |their )?(?:answer to )?(?:{})"
    r"(?:(?: (?!intent)\w+){{0,3}}? is(?: to)?\b|(?:的答案)?[是为])",
)
"""Where a reply answers several questions: the forms of their keys, of which the first that is there counts."""

# Before a label. FILLER follows a key, and DECORATION opens a verdict.
FILLER = re.compile(
    r"(?P<denies>(?:not|no|never|anything but|far from) |并?(?:不是?|非(?!常)|没有?))|[ \n\"'(\[{<:=>→#|【«•,]|[-+] "
    rf"|(?:\w+ ){{0,2}}(?:{_ANSWER}|{_TOPIC}|value|name)['\"]? ?:|json\n|[a-h]\) |\d[.)] |选项?|很|非常|十分"
    r"|(?:(?!no |not |little )\w+ ){0,2}(?:sense|feeling|tone|emotion|state|expression) of |比较|明显的?"
    rf"|(?:{_ADVERB}|an?|the|one of|that of|strong|clear|deep|option|choice|label|letter|to be|be|considered"
    r"|(?:described|classified|categori[sz]ed|characteri[sz]ed|label+ed|interpreted|identified) as)\b"
)
DECORATION = re.compile(
    r"[^\w?…]|json\n|(?:option|choice|definitely|clearly|probably|(?:most )?likely|mostly|very|strongly|more|somewhat"
    r"|i think|i believe|it is|that is|make that)\b|选项?|很"
)
ARTICLE = re.compile(
    r"(?<!option )(?<!choice )(?:a|i|no) "
    r"(?!(?:is|or|and|because|since|as|on|given|fits|makes|it|this|s?he|the\w*)\b)\w|i'"
)
MERE_WORD = re.compile(r"(?i:yes|no|true|false|none|other|是的?|不是的?|没有|[-+]?[\d.]+|[a-z对對真假不否])")
"""A label that prose uses in other senses, so that it counts only where nothing goes on from it."""

# After a label. With ENDS it stands alone; with GOES_ON it still heads its phrase, unlike "a happy birthday".
ENDS = re.compile(
    r"(?! \([^()]{1,40}\) (?!because|since|as\b)[a-z])"
    rf"{_CLOSERS}(?: ?(?:\Z|[^\w\s'\"?&+/%)\]])| ?\n| [\"']|(?<=\") to\b|(?:的|です)[,.]|[, ]?因为| over \w\b"
    r"| (?:because|since|as|due to|given|based on|(?:rather |more )?than|not|even|with an? (?:hint|touch)|\w+:)(?!\w)"
    r"|(?:(?<=\byes)|(?<=\bno)) (?:it?|this|s?he|they|there|the|from me|on this)\b"
    r"|(?<=\d) stars?\b| detected\b| (?:emotion|sentiment|tone|here|overall)(?=[.,\n]|\Z)|选?项(?![\w]))"
)
GOES_ON = re.compile(
    rf"{_CLOSERS}(?: (?:about|at|over|with|towards?|for|in|of|by|from|after|when|that|and|but|here|overall|regarding"
    rf"|through(?:out)?|to (?:me|some)|on|under|which|{_TOPIC}|{_SAMPLE}|{_ANSWER}|one|attitude|manner|opinion"
    r"|reaction|response|view|expression|moment|experience)\b|[的地了]|起来|意味|情[绪感])"
)
NOTHING_MORE = re.compile(rf"(?: \([^()\n]{{1,30}}\)| detected| {_SAMPLE})?[^\w\n?:]{{0,9}}(?:\n|\Z)")
OUT_OF = re.compile(r"(?<=\d)(?:/| out of )(5|7|10)\b")
LETTER_MARK = re.compile(r"['\")\].:,]{0,3}+(?: -)?[ \"'(]{0,3}+")
PARAPHRASE = re.compile(r"\)(?! (?:\w+s|\w+ould|can(?:not)?|may|might|or|and)\b)[^.,;!?\n]{0,200}")
YES_OR_NO = re.compile(
    r"""(?: detected)?['"]? ?[:=] ?['"]?(?:(?P<yes>yes|true|是)|no|false|none|否|(?P<number>\d+\.?\d*))"""
    r"""(?=['"]?(?:[.,}\n]|\Z))"""
)
ALTERNATIVE = re.compile(
    rf"{_CLOSERS}(?:[,.]?\s?\(?(?:or\b|alternatively\b|vs\b|或|还是)| ?/(?!\d+\b| ?\w+:)| ?\?| (?:mixed|combined) with"
    rf"|(?:,? (?:and|yet) (?:a bit |{_ADVERB} )?|, (?=\w+\.?\Z)(?!{_ADVERB}|too|though|sure))(?!\w+ing\b)"
    rf"(?P<word>[a-z]+){_CLOSERS}(?:[.,;\n}}]|\Z| (?:about|at|over|for|in|towards?)\b)|[和又]\w)"
)
JOINER = re.compile(
    rf"{_CLOSERS}(?: ?\(\d+ ?%\))?(?: ?[,&+/|]\s?(?:and |but )?| (?:and|to|but)\b|\n(?:[-•]|\d[.)]) | (?=\(?\w\)))"
)
REJECTED = re.compile(
    rf"{_CLOSERS}[^\w\n]{{0,3}}(?:(?P<word>wrong|incorrect|unlikely|no)(?=[).\n]|\Z)|0 ?%"
    r"|i (?:can help|(?:cannot|am unable to) (?:view|watch|determine|help|answer|(?:tell|say)(?! any| that)))"
    r"|not (?:present|detected|evident)|我?(?:不能|无法)判断)"
)
IS_RIGHT = re.compile(
    rf"{_CLOSERS}(?: {_ADVERB})? (?:{_IS}(?: to be)?(?: {_ADVERB})?? (?:the |my )?(?:correct|right|best|better|closest"
    rf"|main|primary|(?:pre)?dominant|answer|label|{_TOPIC}"
    r"|most (?:likely|fitting|appropriate|accurate|effective|\w+[ai]ble))\b"
    r"|(?:best (?=\w+s\b)|(?=\w+s(?: [\w']+){0,4}? (?:best|most)\b))(?:fits|matches|describes|captures|makes)\b)"
    r"|(?:选?项)?是?(?:最[合有佳恰]|正确)"
)
# The rest of a sentence that does not stand by its label. SUPPOSED undoes any answer, and TAKEN_BACK a description.
SUPPOSED = re.compile(
    r"(?:(?! (?:-|because|since|as|even) )[^.,;:!?\n(]){0,80}?(?:\b(?:if|unless|at first|initially)\b|\?)"
)
TAKEN_BACK = re.compile(
    r"[^.!?\n]{0,200}?(?:\b(?:if|unless|depending|but|at first|initially)\b|\?|但|吗|也可能)"
)

# An answer that is not on the list: after a key, as the reply's first words, or in its first sentence.
OTHER_VALUE = re.compile(
    r"(?!(?:label|answer|emotion|x+|obvious|complex|subjective|subtle|difficult|hard|tricky|straightforward)\b)"
    rf"(?:(?:mix|blend|combination)(?:ture)?(?= of)|(?:{_WORD}{_NEXT_WORD}{{0,2}}?|\d+|[一-鿿]{{2,4}})(?={_CLOSERS}"
    r"(?:\Z| ?[^\w\s'\"?]|\n| (?:because|since|as|or|and|rather|with|about|at|over|for|in|towards?)\b)))"
)
OTHER_VERDICT = re.compile(
    r"(?![\w #]{0,40}(?:\b(?:analysis|reasons?|reasoning|explanation|thinking|thoughts?|summary|context|notes?|cues"
    rf"|breakdown|question|evidence|observations?|description|overview|findings|{_RESULT}|{_ANSWER}s?|{_TOPIC}"
    rf"|{_SAMPLE})|分析|理由|解释)[^\w.]{{0,2}}[:\n(]"
    rf"|\W*(?:the|an?|{_ADVERB}|so|hence|however|first|sorry)\b|[不没他她这我情])"
    r"(?:(?:#+|1\.|-) (?![\s\S]*\n(?:#|2\.|- ))|[^\w\s#-]{1,2} ?)?"
    rf"(?:(?P<sure>(?:{_WORD}{_NEXT_WORD}?|[一-鿿]{{2,4}}){_CLOSERS}(?:[.!;\n/]| [^\w\s'\"…]|,? (?:because|since|or)\b"
    r"|, (?:as|with|which|though|although|not)\b|,因为| is the (?:main|primary|dominant|best|most)\b)"
    r"|none of\b|not sure\.|no \w+\.)"
    rf"|{_WORD}(?:(?:,?{_NEXT_WORD}){{0,5}}{_CLOSERS}(?:[.\n]|: | [-(])|, (?:the|s?he) ))"
)
OTHER_DESCRIPTION = re.compile(
    rf"(?!the (?:video|clip) shows)(?:[^.,\n]{{0,60}}, )?(?:{_THE_SAMPLE}(?: {_ADVERB})? (?:(?:is|are|seems|appears)"
    r"(?: to be)? (?:feel|express|experienc)ing|(?:is|are)(?=(?: \w+)? \w+(?:ed|ic|ful|ous|ive|ent|less|oud|ly)\b)"
    r"|(?:feel|seem|appear|sound|look|convey|show|reflect|evoke)s?|express(?:es)?)"
    rf"|i(?:'d| would)? (?:say|call (?:it|this)|{_CHOOSE}[\w' ]{{1,40}}? as)|{_THE_SAMPLE_CJK}(?:感到|显得|看起来|很))"
    r"(?!(?: to be)? \w+ing\b| an? (?!(?:\w+ )?(?:sense|feeling|tone|mix|blend)))"
)

# The words of a sentence up to a label.
CONCLUDING = re.compile(
    r"(?:\A\W*(?:step \d+\W+|\d\W+)?|[,;] ?)(?:(?:so|thus|therefore|hence|overall|in (?:conclusion|summary|short)"
    r"|to (?:conclude|sum up|summari[sz]e)|all (?:in all|things considered)|on balance|ultimately|consequently"
    r"|as a result|taken together|conclusion|that leaves|(?:given|considering|based on) (?:this|these|all))\b"
    r"|所以|因此|综上|[总整]体|总的来说|总之)"
)
NOT_CLAIMED = re.compile(
    r"(?:\b(?:(?:if|unless)(?! (?:you (?:need|want|insist|require|force)|i (?:had|have|were) to|i must|forced))"
    r"|(?<!answer to )whether|suppose|at first|initial(?:ly)?|first (?:thought|impression|glance)|on the surface"
    r"|for example|such as|format|please|(?:some|one) (?:[wc]ould|might)|in (?:another|a different)|otherwise"
    r")\b|\A ?with(?:out| more) |如果|是否|表面上|看似|可能是|无法|请)"
    r"(?!.*(?:\b(?:but|however|yet|therefore|hence)\b|[,;] so\b|但|所以))|\A(?!.*\b(?:not?|nor)\b).* but \Z"
)
CLAUSE_START = re.compile(r".*(?:[,;:|→] ?| ->? |(?<!anything )\b(?:but|yet)\b ?|但是?|而是)")

# The words of a clause up to a label.
ASIDE = re.compile(
    r"\b(?:(?:say|said|mention|explain|recall|tell|told|wish|claim|worr|fact|idea)\w* (?:\w+ )?that|(?<!is )why|how|who"
    r"|when|while|because|since|as (?:s?he|they|it|the|his|her|their)|although|though|despite|after|pretend\w*|doubt"
    r"|usually|often|also|too|mix\w*|blend\w*|combin\w+|between|either|resembl\w+|similar|close to|may|might|possibly"
    r"|could(?! (?:best )?be (?:classified|considered|described|categori))|(?:hint|touch|trace|element|undertone)s?"
    rf"|mentions?|discuss\w*|talk\w*|asks?|asking|tries|enough|(?:un)?able|not (?:clear|sure|just|only)|cannot|{_ELSE}"
    r"|(?:his|her|their) (?:friend|sister|brother|mother|father|boss))\b"
    r"|[让想祝劝]|希望|说(?!话)|虽然|尽管|因为|[提谈]到"
    rf"|\A\W*i\b(?!.*\b(?:think|believe|see|detect|notic|sens|find|read|consider|guess|{_CHOOSE}))"
)
ONE_OF_SEVERAL = re.compile(
    r"(?:\b(?:n?or(?: \w+)?|and|than|(?:instead|out) of)|/) ?['\"(]?\Z|(?:或|还是|和|又)\w{0,3}\Z"
)
LINK = re.compile(
    r"(?:\b(?:is|are|be|been|being|ist|has|up|as|like|with|by|towards?|under|(?:into|in|is|shows|fits) the|in(?= an? )"
    r"|so|hence|daher|in fact|(?:points?|leans?|related|belongs?|is) to|(?:stem|suffer)\w* from|makes? (?:it|this)"
    r"|should|we get|level|statement"
    r"|(?:seem|sound|look|appear|feel|express|convey|show|indicat|suggest|reflect|signal|exhibit|display|demonstrat"
    rf"|experienc|contain|carri|evok|reveal|radiat|voic|tak|detect|see|leav|deserv|fit|consider|think|believ|mean"
    rf"|{_CHOOSE})\w{{0,3}}"
    rf"|(?:sense|{_TOPIC}|sign|symptom|case|example|form|tone|state|expression|one|full|indicative|label)s? of"
    rf"|{_ANSWER}) |\A\W*)(?:(?:{_ADVERB}|almost|an?|any|not?|that|strong|clear|deep|intense|genuine|real"
    r"|pure|obvious|mild|slight|such|the (?:label|option)) )*['\"(]?\Z|[぀-鿿]['\"(]?\Z"
)
"""What makes a label the thing that a clause says, and not just one of its words, as in "the past tense"."""
DENIAL = re.compile(
    r"\b(?:not|no|never|cannot|neither|nobody|nothing|excludes?|rules? out|eliminates?|hardly"
    r"|rather than|anything but|far from|nicht|keine?)\b(?!.* and )"
    r"|(?:没有?|并?非(?!常)|无(?!可)|不(?![住禁由过停断仅但已得耐满知安]))\w{0,5}\Z"
)
OF_THE_SAMPLE = re.compile(rf"{_THE_SAMPLE} |\W*{_THE_SAMPLE_CJK}")
CHOOSING = re.compile(rf"\b(?:i|we)(?:'\w+)? (?:\w+ ){{0,3}}{_CHOOSE}|选")
