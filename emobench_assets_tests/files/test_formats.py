import csv
import gzip
import json
import random
from functools import partial

import pandas as pd
import pytest

from emobench_assets.errors import InputError
from emobench_assets_tests.files.saving import as_csv, as_workbook, zipped

TEXTS = {
    "gbk": [
        "我今天真的很开心，终于拿到了录取通知书。",
        "他怎么能这样对我，太让人生气了！",
        "晚上一个人走路有点害怕",
    ],
    "big5": [
        "我今天真的很開心，終於拿到了錄取通知書。",
        "他怎麼能這樣對我，太讓人生氣了！",
        "晚上一個人走路有點害怕",
    ],
    "shift_jis": ["今日は本当に嬉しかったです。", "どうしてそんなことを言うの？", "夜道を一人で歩くのは怖い"],
    "cp949": ["오늘 정말 기분이 좋아요.", "어떻게 나한테 그럴 수 있어?", "밤에 혼자 걷는 게 무서워요"],
    "cp1251": ["Сегодня я очень счастлив.", "Как он мог так со мной поступить!", "Страшно идти одному ночью"],
    "cp1252": ["Je suis très heureux d'être ici.", "Das ärgert mich maßlos.", "¿Por qué me hiciste eso?"],
}
AWKWARD = [
    "{}",
    '"{}" she said',
    "{}, and then; a|b",
    "{}\tafter a tab",
    "{}\nand a second line",
    '"{}"',
    "{} 1",
]
TABLE = "text,label\nso glad,joy\n"


@pytest.mark.parametrize("code_page", TEXTS)
def test_a_table_gives_the_same_records_however_it_is_saved(code_page, fields_in):
    draw = random.Random(code_page)
    texts = [form.format(draw.choice(TEXTS[code_page])) for form in draw.choices(AWKWARD, k=12)]
    expected = [{"text": text, "label": draw.choice(["joy", "anger", "4,27"])} for text in texts]
    rows, frame = [list(record.values()) for record in expected], pd.DataFrame(expected)
    header = [["text", "label"]]
    tables = [
        partial(as_csv, separator=separator, quoting=quoting)
        for separator in ",;\t|"
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    ]
    saved = [table(header + rows) for table in tables]
    saved += [
        frame.to_json(orient=orient, force_ascii=False) for orient in ("columns", "records", "split", "table")
    ]
    saved += [frame.to_json(orient="records", lines=True), json.dumps(frame.to_dict("list")), frame.to_csv()]
    for encoding in (code_page, "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"):
        for text in saved:
            assert fields_in(text.encode(encoding)) == expected, (encoding, text)
    assert fields_in(as_workbook(Data=header + rows)) == fields_in(frame.to_parquet()) == expected
    for content in [as_workbook(Data=rows), *(table(rows).encode(code_page) for table in tables)]:
        assert fields_in(content, no_header=True) == [{"1": text, "2": label} for text, label in rows]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("last", ["She said “never” and I can’t", "Un café à Noël"])
@pytest.mark.parametrize("plain_rows", [2, 30_000])
def test_the_first_byte_that_is_not_ascii_may_come_late(plain_rows, last, encoding, fields_in):
    text = "text,label\n" + "What a wonderful day,joy\n" * plain_rows + f"{last},anger\n"
    assert fields_in(text.encode(encoding))[-1] == {"text": last, "label": "anger"}


def test_a_named_encoding_is_used(fields_in):
    data = "text,label\nżółć,joy\n".encode("cp1250")
    assert fields_in(data, encoding="Windows-1250") == [{"text": "żółć", "label": "joy"}]
    assert fields_in("\ufeff" + TABLE, encoding="utf-8") == [{"text": "so glad", "label": "joy"}]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            TABLE.encode() + b"caf\xe9,joy\n",
            {"encoding": "utf-8"},
            "x, line 3: binary data, or text that is not utf-8.*--encoding",
        ),
        (b"\xef\xbb\xbfa\n\nb\n\xe9\n", {"encoding": "utf-8-sig"}, "x, line 4: binary"),
        (TABLE, {"encoding": "klingon"}, "'klingon' is not a text encoding"),
        (TABLE, {"encoding": "zip"}, "'zip' is not a text encoding"),
        (TABLE, {"sheet": "Data"}, "--sheet does not apply to a CSV"),
        ('[{"text": "a"}]', {"no_header": True}, "--no-header does not apply to JSON"),
        ('[["a", "joy"]]', {"no_header": True}, "--no-header does not apply to JSON"),
        (as_workbook(Data=[["text"]]), {"encoding": "gbk"}, "--encoding does not apply to a workbook"),
        (pd.DataFrame({"text": ["a"]}).to_parquet(), {"no_header": True}, "does not apply to a Parquet file"),
        (zipped({"results.json": "[]"}), {}, "a zip archive"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", {}, "or one with a password. Save it as .xlsx"),
        (gzip.compress(b"[]"), {}, "a gzip archive"),
        (b"%PDF-1.7", {}, "a PDF"),
        (b"\0\0\0 ftypisom", {}, "a video clip"),
        (b"version https://git-lfs.github.com/spec/v1\n", {}, "Git LFS pointer"),
        (random.Random(0).randbytes(5000), {}, "binary data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_does_not_fit_is_named(content, options, message, records_in):
    with pytest.raises(InputError, match=message):
        records_in(content, **options)
