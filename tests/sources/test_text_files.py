import csv
import gzip
import io
import json
import random
from pathlib import Path

import numpy as np
import pytest
from sources.reading import read

import fitline
from fitline.errors import DataError, FitlineWarning

SAMPLES = Path(__file__).parent / "files"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))
XY = {"x": [1.5, 2, 3], "y": [10, 20, 30.25]}


@pytest.mark.parametrize("name", EXPECTED)
def test_the_samples(name):
    case = EXPECTED[name]
    if "refuse" in case:
        with pytest.raises(DataError) as refusal:
            fitline.fit(case["formula"], SAMPLES / name)
        assert all(word in str(refusal.value) for word in case["refuse"])
        return
    m = fitline.fit(case["formula"], SAMPLES / name)
    assert m.n == case["n"]
    np.testing.assert_allclose(m.coef, case["coef"], rtol=1e-9)


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n1.5,10\n2,20\n3,30.25",
        "x,y\r1.5,10\r2,20\r3,30.25\r",
        "x,y\r\r\n1.5,10\r\r\n2,20\r\r\n3,30.25\r\r\n",
        "x|y\n1.5|10\n2|20\n3|30.25\n",
        "x\ty\n1,5\t10\n2\t20\n3\t30,25\n",
        '"x","y"\n"1,5","10"\n"2","20"\n"3","30,25"\n',
        "x , y\n1.5 , 10\n 2, 20 \n3, 30.25\n",
        "x,y\n1.5,10,\n2,20,\n3,30.25,\n",
        "x,y,\n1.5,10,\n2,20,\n3,30.25,\n",
        "sep=;\nx;y\n1,5;10\n2;20\n3;30,25\n",
        "# x y\n1.5 10\n2 20\n3 30.25\n",
        "#x,y\n1.5,10\n2,20\n3,30.25\n",
        '# a 5" comment, too\nx,y\n1.5,10\n# another\n2,20\n3,30.25\n',
        "Sales report\nRegion:,North\n\nx,y\n1.5,10\n,\n2,20\n3,30.25\n",
        "x,y\n1.5,10\n2,20\n3,30.25\nSource: survey, wave 2\n",
        "x,y\n1.5,10\n2,20\n3,30.25\n,\nAll figures are provisional,\n",
        "x,y\n1.5,10\n2,20\n3,30.25\n".encode("utf-16"),
        "x,y\n1.5,10\n2,20\n3,30.25\n".encode("utf-8-sig"),
        "x;y\n1,5;10 €\n2;20 €\n3;30,25 €\n".encode("cp1252"),
        gzip.compress(b"x,y\n1.5,10\n2,20\n3,30.25\n", mtime=0),
    ],
)
@pytest.mark.parametrize("mentioned", [(), ("Y", "x")])
def test_files_as_people_save_them(opened, content, mentioned):
    assert read(opened(content, mentioned=mentioned)) == XY


def test_headers(opened):
    assert opened("land,2021,2022,2023\na,1,2,3\nb,4,5,6\n").names == ("land", "2021", "2022", "2023")
    assert read(opened("1,2\n3,4\n")) == {"column_1": [1, 3], "column_2": [2, 4]}
    assert read(opened("2023,2024\n3,4\n", mentioned=["2024"])) == {"2023": [3], "2024": [4]}
    assert read(opened("a,b\n2023,2024\n3,4\n", header=2)) == {"2023": [3], "2024": [4]}
    assert read(opened("a,1\nb,2\n", header=0)) == {"column_1": ["a", "b"], "column_2": [1, 2]}
    assert read(opened(",x\n0,5\n1,6\n")) == {"column_1": [0, 1], "x": [5, 6]}
    assert read(opened("x,y\n")) == {"x": [], "y": []}
    assert read(opened("x\n1\n2\n")) == {"x": [1, 2]}
    assert read(opened('"x" "y"\n"1" 5 6\n"2" 7 8\n'), x="auto") == {"x": [5, 7]}
    aligned = "home town    n\nNew York     1\nRome         2\nSan Luis Rey 3\n".replace(" 3", "  3")
    assert read(opened(aligned)) == {"home town": ["New York", "Rome", "San Luis Rey"], "n": [1, 2, 3]}


def test_a_total_is_left_out_with_a_warning(opened):
    with pytest.warns(FitlineWarning, match="'Total'"):
        assert read(opened("g,y\na,1\nb,2\nTotal,3\n")) == {"g": ["a", "b"], "y": [1, 2]}


def test_labels_are_trimmed_and_can_be_missing(opened):
    assert read(opened("g,y\na ,1\nNA,2\nNone,3\n,4\na,5\n"))["g"] == ["a", None, "None", None, "a"]


def test_the_separator_or_an_option_settles_a_mark(opened):
    assert read(opened("x;y\n1,234;1,5\n2,345;2\n"))["x"] == [1.234, 2.345]
    assert read(opened('x,y\n"1,234",1.5\n"2,345",2\n'))["x"] == [1234, 2345]
    assert read(opened("x;y\n1.234;1\n", decimal=","))["x"] == [1234]
    assert read(opened("d,y\n01/02/1970,1\n", dates="mdy"))["d"] == [1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n1,2\n3\n5,6\n7,8\n", "line 3 .* 1 cell"),
        ("x,y\n1,2\n3,4,5\n5,6\n7,8\n", "line 3 .* 3 cell"),
        ("x,y\n1,2\n3,4\n5", "line 4 .* 1 cell"),
        ("g,x,y\na,1,2\nb,3,4\nnor", "line 4 .* 1 cell"),
        ("x,y\n1,2\n3,4\n7.O,", "'7.O' at line 4"),
        ("x,y\n1.O,2\n3,4\n5,6\n", "'1.O' at line 2"),
        ('x,y\n1,2\n3,4\n5,"6\n7,8\n', "line 4 .*quotes"),
        ('g,y\n"a\nb",1\n\nc,2\nd,?x\n', r"'\?x' at line 6"),
        ("x;y\n1.234;1\n2.345;2\n", "--decimal ,"),
        ("x;y\n1.234;1,5\n2.345;2\n", "--decimal ,"),
        ("x;y\n1,234;1.5\n2,345;2\n", "--decimal ,"),
        ('x,y\n1.234,"1,5"\n2.345,2\n', "--decimal ,"),
        (bytes(range(256)), "not text"),
        ("g,y\na,1\nb\0,2\n", "NUL byte at line 3"),
        (gzip.compress(b"x,y\n1,2\n" * 99, mtime=0)[:-9], "cut-off gzip"),
    ],
)
def test_bad_files_are_refused_with_the_line(opened, content, message):
    with pytest.raises(DataError, match=message):
        read(opened(content))


def long_file(late_row, early="{0},{0},a"):
    rows = [early.format(number) for number in range(600)]
    rows[400] = late_row
    return "\n".join(["x,y,g", *rows, ""])


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize(
    ("late_row", "value"),
    [
        ("2.5,1,a", 2.5),
        ("N/A,1,a", None),
        ("-,1,a", None),
        ('"1,234.5",1,a', 1234.5),
        ('7,1,5" pipe', 7),
        (f"{2**53 + 1},1,a", 2**53 + 1),
    ],
)
def test_a_late_oddity_is_read(opened, late_row, value):
    source = opened(long_file(late_row) + "\nSource: survey\n")
    assert read(source, x="auto")["x"] == [*range(400), value, *range(401, 600)]


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("late_row", ["4OO,1,a", "1,2", "1,2,a,b", "1,2,a,b\n1,2", '1,2,"a'])
def test_a_late_fault_is_named_even_in_a_column_not_read(opened, late_row):
    with pytest.raises(DataError, match="line 402 of"):
        read(opened(long_file(late_row.replace("a", "0"), "{0},{0},0")), x="auto", g="auto")
    with pytest.raises(DataError, match="line 402 of"):
        read(opened(long_file(late_row)), x="auto")


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize(
    ("early", "late", "value"),
    [
        ("01/02/1970", "01/13/1970", 1),
        ("01/02/1970", "13/01/1970", 31),
        ('"1,234"', '"1,5"', 1.234),
        ("", "a", None),
    ],
)
def test_a_late_cell_decides(opened, early, late, value):
    source = opened(long_file(f"{late},1,a", early + ",{0},a"))
    assert read(source, x="auto")["x"][0] == value


@pytest.mark.usefixtures("tiny_blocks")
def test_a_label_is_the_same_in_every_block(opened):
    labels = read(opened(long_file("4.0,1,7", "4,{0},a")), x="label", g="label")
    assert (set(map(repr, labels["x"])), set(labels["g"])) == ({"4"}, {"a", "7"})


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("seed", range(12))
def test_random_tables_come_back_exactly_with_their_lines(opened, seed):
    rng = random.Random(seed)
    words = ["a", "b c", 'say "hi"', "é,;", "two\nlines", "x\n\n1,2,3\ny"][: rng.randint(2, 6)]
    rows = [(rng.gauss() * 10 ** rng.randint(-300, 300), rng.choice(words), n) for n in range(300)]
    text, lines = io.StringIO(), []
    writer = csv.writer(text, delimiter=rng.choice(",;\t"), quoting=rng.choice([0, 1]))
    writer.writerow(["x", "g", "n"])
    for row in rows:
        text.write("\n" * (rng.random() < 0.01))
        lines.append(text.getvalue().count("\n") + 1)
        writer.writerow(row)
    source = opened(text.getvalue().encode(rng.choice(["utf-8", "utf-16"])))
    assert list(zip(*read(source).values(), strict=True)) == rows
    located = [batch.locate(row) for batch in source.batches({"n": "auto"}) for row in range(batch.n_rows)]
    assert [int(place.split()[1]) for place in located] == lines


@pytest.mark.usefixtures("tiny_blocks")
def test_frames_hold_the_cells_as_written(opened):
    pairs = list(opened(long_file("$5,007,a")).frames({"x": "auto"}))
    assert all(frame.height == batch.n_rows for frame, batch in pairs)
    assert [row for frame, _ in pairs for row in frame.rows()][400] == ("$5", "007", "a")


def test_late_bytes_in_another_encoding_are_named(opened):
    content = ("g,y\n" + "abcdefg,1\n" * 110_000 + "é,2\n").encode("cp1252")
    with pytest.raises(DataError, match=r"line 110002 .*--encoding cp1252"):
        read(opened(content))
    assert read(opened(content, encoding="cp1252"), g="auto")["g"][-1] == "é"


def test_an_endless_line_is_refused(opened):
    with pytest.raises(DataError, match="longer than 16 MB"):
        opened(gzip.compress(b"1" * (20 << 20), 1))


@pytest.mark.usefixtures("tiny_blocks")
def test_a_separator_at_the_end_of_each_line_hides_no_cell(opened):
    assert read(opened(long_file("400,1,a,", "{0},{0},a,")))["x"] == list(range(600))
    with pytest.raises(DataError, match="line 402 of"):
        read(opened(long_file("400,5,1,a", "{0},{0},a,")), x="auto")


def test_long_quoted_notes_do_not_hide_the_separator(opened):
    note = '"It says:\n' + '- one ""two"" three four\n' * 30 + 'the end"'
    assert read(opened(f"x,note,y\n1.5,{note},10\n2,{note},20\n3,,30.25\n"), x="auto", y="auto") == XY


def test_row_names_from_r(opened):
    assert (
        read(
            opened('"x"\t"y"\n"Mazda RX4"\t1.5\t10\n"Valiant"\t2\t20\n"Fiat"\t3\t30.25\n'), x="auto", y="auto"
        )
        == XY
    )


def test_a_last_row_in_words_is_not_taken_for_a_note(opened):
    with pytest.raises(DataError, match="'five' at line 6"):
        read(opened("x,y\n1,2\n2,4\n3,7\n4,9\nfive,ten\n"))
