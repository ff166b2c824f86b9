import csv

import pytest

from emobench_assets.errors import InputError
from emobench_assets_tests.files.saving import as_csv

TWEETS = [
    ['"never closed', "plain"],
    ['"opens here', "in between", 'and closes here"'],
    ['"opens, here', 'closes"', '"again', 'and again"'],
    ['"quoted" start', "plain"],
    ['"wholly quoted"', 'she said "no"', "plain"],
    ['"wholly quoted"', "plain"],
    ['"wholly, quoted"', "plain, too"],
    ['5" of snow', '""', '"'],
]
ORDERS = [("text", "label"), ("label", "text"), ("id", "text", "label")]


def table(texts, columns):
    return [
        [{"id": str(n), "text": text, "label": "joy"}[name] for name in columns]
        for n, text in enumerate(texts)
    ]


def joined(rows, separator):
    return "".join(separator.join(row) + "\n" for row in rows)


def values(records):
    return [list(fields.values()) for fields in records]


@pytest.mark.parametrize("separator", "\t|")
@pytest.mark.parametrize("columns", ORDERS)
def test_bare_quotes_are_text_and_each_line_is_a_row(columns, separator, fields_in):
    for rows in (table(texts, columns) for texts in TWEETS):
        assert values(fields_in(joined([columns, *rows], separator))) == rows
        assert values(fields_in(joined(rows, separator), no_header=True)) == rows


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("columns", ORDERS)
def test_a_file_that_is_quoted_throughout_loses_its_quotes(columns, quoting, separator, fields_in):
    long_cells = [["two\nlines", "plain"], ["Hi, there\nok", "well, then\nso, bye"], ["a\tb|c", "plain"]]
    for rows in (table(texts, columns) for texts in TWEETS + long_cells):
        assert values(fields_in(as_csv([columns, *rows], separator, quoting))) == rows


@pytest.mark.parametrize(
    "text", ['text\tlabel\n"a, b"\t1\nc\t2\n', 'text\tlabel\n"a, b"\t1\n"c"\t2\n'], ids=["Excel", "a column"]
)
def test_needless_quotes_that_a_program_wrote_are_taken_off(text, fields_in):
    assert values(fields_in(text)) == [["a, b", "1"], ["c", "2"]]


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    "cell", ["I paid 1{0}000\nand got nothing", "Dear Bob{0}\nThanks{0}Ann", "你好{0}朋友\n我很高兴"]
)
def test_a_quoted_cell_may_hold_separators_and_line_breaks(separator, cell, fields_in):
    cell = cell.format(separator)
    text = f'text{separator}label\nfine{separator}joy\n"{cell}"{separator}anger\n'
    assert values(fields_in(text)) == [["fine", "joy"], [cell, "anger"]]


def test_a_reply_that_lists_labels_on_two_lines_is_one_cell(fields_in):
    text = 'id,label,text\n1,joy,joy\n2,joy,"fear,joy\nanger"\n'
    assert values(fields_in(text)) == [["1", "joy", "joy"], ["2", "joy", "fear,joy\nanger"]]


def test_a_spaced_bar_in_a_quoted_cell_is_text(fields_in):
    text = 'label|text\njoy|"Great show\nMusic | Art"\nsad|no\n'
    assert values(fields_in(text)) == [["joy", "Great show\nMusic | Art"], ["sad", "no"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'text,label\nok,joy\n"opens,joy\nmid,joy\ncloses",fear\n',
            "line 3: a quote opens here and closes on line 5",
        ),
        (
            'label;text\njoy;5" tall\njoy;"opens\nfear;closes"\n',
            "line 3: a quote opens here and closes on line 4",
        ),
        ('label\ttext\njoy\t5" tall\njoy\t"two\nlines"\n', "line 4: .* not quoted throughout"),
        (
            'text\tlabel\tnote\n"opens\tjoy\nfine\tsad\tx\ncloses"\tanger\ty\n',
            "line 2: .* not quoted throughout",
        ),
        ('text\tlabel\n"a ""b"""\tjoy\n"cut of', "line 3: .* not quoted throughout"),
        (
            "first,joy\ntext,label\nsecond,joy\n",
            "line 1: this looks like a record, but stands above the header",
        ),
    ],
)
def test_rows_are_never_joined_split_or_lost_without_a_word(text, message, records_in):
    with pytest.raises(InputError, match=f"^x, {message}"):
        records_in(text)


@pytest.mark.parametrize(
    "rows",
    [
        [["[NAME], you made my day", "4,27", "e1"], ["Well, well", "3,5", "e2"]],
        [["{sigh} fine", "1"], ["{sigh} fine", "1"], ["1", "2"], ["2", "1"], ["text", "label"]],
        [["one", "joy|pride"], ["two", "fear|grief"]],
        [["Yes, really", "joy"], ["No, never", "fear"]],
        [["", "a", "joy"], ["", "b", ""]],
    ],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_with_no_header_the_columns_are_numbered_and_every_row_is_kept(rows, separator, records_in):
    records = records_in(as_csv(rows, separator), no_header=True)
    assert [record.fields for record in records] == [dict(zip("123", row, strict=False)) for row in rows]
    assert records[0].place == "x, line 1"


def test_with_no_header_a_stray_separator_is_refused(records_in):
    with pytest.raises(InputError, match='line 3: "joy" lies beyond most rows\' 2 columns'):
        records_in("a|joy\nb|joy\nc|d|joy\n", no_header=True)


@pytest.mark.parametrize(
    "text", ["glad\tjoy\n", "glad\t1\nsad\t2\n", "glad\t0\n1\t2\nsad\t1\n", "1,2\n3,4", "0,1\n3,4"]
)
def test_a_missing_header_names_the_flag(text, records_in):
    with pytest.raises(InputError, match=r"no header row.*--no-header"):
        records_in(text, keys=["1", "2"])


def test_a_record_that_spells_the_numbers_of_pandas_is_kept(fields_in):
    assert values(fields_in("0,1\n0,1\n1,0\n", keys=["0", "1"])) == [["0", "1"], ["1", "0"]]


def test_bars_separate_only_where_the_header_has_them(fields_in):
    assert fields_in("text|label\na, b|joy\n") == [{"text": "a, b", "label": "joy"}]
    assert fields_in("text,label\na|b|c,joy|fear\n") == [{"text": "a|b|c", "label": "joy|fear"}]
    assert fields_in("| text | label |\n|---|:---|\n| a | joy |\n") == [{"text": "a ", "label": "joy "}]
