"""Tables as people save them: the right reading, or a message."""

import gzip
import sys

import numpy as np
import pandas as pd
import pytest
from cases import DATA

import unswitch as us
from unswitch.draws.sheets import read_sheet
from unswitch.draws.tables import read_table

INPUTS = DATA / "inputs"


def rows(text, change):
    return "".join(change(i, line) + "\n" for i, line in enumerate(text.splitlines()))


FORMS = {
    "semicolons": lambda t: t.replace(",", ";"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda t: rows(
        t, lambda i, r: ",".join(f'"{f.replace(".", ",")}"' for f in r.split(","))
    ),
    "tabs": lambda t: t.replace(",", "\t"),
    "spaces": lambda t: t.replace(",", "  "),
    "spaces after commas": lambda t: t.replace(",", ", "),
    "byte-order mark": lambda t: "\ufeff" + t,
    "windows": lambda t: t.replace("\n", "\r\n"),
    "title": lambda t: "Survey of 2020\n" + "\n" * ("," not in t) + t,
    "padded title": lambda t: "Survey, wave 2,,\n,,\n" + t if "," in t else "Survey\n\n" + t,
    "blank rows": lambda t: "\n" + t.replace("\n", "\n\n", 3 * ("," in t)) + "\n\n",
    "row names": lambda t: rows(t, lambda i, r: f'"{i or ""}",{r}'),
    "row names with no header": lambda t: rows(t, lambda i, r: f'"{i}",{r}' if i else r),
    "a last separator": lambda t: t.replace("\n", ",\n"),
    "a quoted empty row under a title": lambda t: 'Survey\n""\n' + t,
    "a comment": lambda t: "# from the lab\n" + t,
    "no last line end": lambda t: t.rstrip(),
}
TABLES = ["größe\n1.5\n-20.25\n3\n4.125\n", "a,größe,c\n1,2.5,3\n4,5.25,-6e-3\n7,8,9\n1,1.5,2\n"]


@pytest.mark.filterwarnings("ignore:.*skipped line 1 ")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("text", TABLES)
def test_ordinary_forms_give_the_clean_table(form, text, tmp_path):
    (tmp_path / "clean.csv").write_text(text, "utf-8")
    (tmp_path / "other.csv").write_bytes(FORMS[form](text).encode())
    clean, other = (
        read_table(tmp_path / name).reset_index(drop=True) for name in ("clean.csv", "other.csv")
    )
    assert "größe" in clean and len(clean) == 4
    pd.testing.assert_frame_equal(clean, other, check_dtype=False)


def test_gzip(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(TABLES[0].encode()))
    assert read_table(tmp_path / "t.csv.gz")["größe"].tolist() == [1.5, -20.25, 3, 4.125]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"y\n", "no rows"),
        (b"y\n1.5\nNA\n2.5\n", "line 3 of column 'y' is missing"),
        (b"y\nNA\n1.5\n2.5\n", "line 2 of column 'y' is missing"),
        (b'y\n1.5\n""\n2.5\n', "line 3 of column 'y' is missing"),
        (b"y\n1.5\n2.5x\n2.5\n", "line 3 of column 'y' holds '2.5x'"),
        (b"y\n#DIV/0!\n1.5\n2.5\n", "line 2 of column 'y' holds '#DIV/0!'"),
        (b"body mass\nmissing\n1.5\n2.5\n", "line 2 of column 'body mass' holds 'missing'"),
        (b"y\nlost\n1.5\n2.5\n", "line 2 of column 'y' holds 'lost'"),
        (b"y\n1,5\n1.234\n2,5\n", "one decimal mark"),
        (b"1,5\n2,25\n7,5\n", "decimal comma, or two columns"),
        (b"y\n1,234\n5,678\n3,000\n", "decimals or thousands"),
        (b"a,b\n1.5,2\n3.5\n4.5,5\n6.5,7\n", "line 3 does not have the table's 2 fields"),
        (b"a,a\n1.5,2\n3.5,1\n", "2 columns named 'a'"),
        ("größe\n1\n2\n".encode("cp1252"), "UTF-8"),
        ("y\n1\n2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_data_files_name_the_cause(content, message, tmp_path):
    (tmp_path / "data.csv").write_bytes(content)
    with pytest.raises(us.InputError, match=f"data.csv.*{message}"):
        us.fit(tmp_path / "data.csv", 1)


def test_the_decimal_mark_settles_a_doubt(tmp_path):
    (tmp_path / "data.csv").write_text("y\n1,234\n5,678\n")
    assert us.fit(tmp_path / "data.csv", 1, decimal=",").mixture.mean[0] == pytest.approx(3.456)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", ["survey_mixed", "survey_5plus", "likert_none", "binyn"])
def test_a_survey_in_words_keeps_every_row(name):
    expected = pd.read_csv(INPUTS / f"{name}.csv", keep_default_na=False, na_values="NA")
    table = read_table(INPUTS / f"{name}.csv").fillna("-")
    expected = expected.fillna("-")
    assert (
        list(table) == list(expected) and table.to_numpy().tolist() == expected.to_numpy().tolist()
    )


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_are_read_whole_or_refused_without_a_header(seed, saved):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(30, 300))
    kinds = [
        lambda: rng.normal(size=n).round(4),
        lambda: rng.integers(1, 6, n),
        lambda: rng.choice(["no pain", "None", "5+", "1", "mild, at times", "two\nlines"], n),
        lambda: rng.choice(["Average", "Total", "Poor"], n),
    ]
    frame = pd.DataFrame({f"item {i}": kinds[rng.integers(4)]() for i in range(rng.integers(2, 6))})
    expected = frame.astype(str).map(lambda cell: cell.replace("\n", " ")).to_numpy().tolist()
    options = {"sep": str(rng.choice(list(",;\t"))), "index": False}
    assert read_table(saved(frame.to_csv(**options))).astype(str).to_numpy().tolist() == expected
    try:
        bare = read_table(saved(frame.to_csv(header=False, **options)))
    except us.AmbiguousError as error:
        assert "values or column names" in str(error)
    else:
        assert bare.astype(str).to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("likert_numbered", "values or column names"),
        ("years", "values or column names"),
        ("thousands_point", "decimals or thousands"),
        ("thousands_semi", "decimals or thousands"),
        ("blank_cells", "line 5 of column 'height' is missing.* 8 more"),
        ("cp1252", "encoding='cp1252'"),
    ],
)
def test_files_in_doubt_are_refused(name, message):
    with pytest.raises(us.InputError, match=message):
        us.fit(INPUTS / f"{name}.csv", 1)


def test_options_settle_the_doubts():
    for name, decimal in (("thousands_point", ","), ("thousands_semi", ".")):
        price = read_table(INPUTS / f"{name}.csv", decimal)["price"]
        assert (price.min(), price.max()) == (703, 1819)
    assert list(read_table(INPUTS / "cp1252.csv", encoding="cp1252")) == ["Größe"]
    with pytest.raises(us.InputError, match="no encoding 'klingon'"):
        read_table(INPUTS / "cp1252.csv", encoding="klingon")


@pytest.mark.parametrize(
    "text",
    [
        "y\n1 458.5\n−703\n12\n",
        'a,y\n1,"1,458.5"\n5,-703\n3,12\n',
        "a;y\n1;1.458,5\n5;-703\n3;12\n",
        "# a y\n1 1458.5\n5 -703\n3 12\n",
        "y\r\r\n1458.5\r\r\n-703\r\r\n12\r\r\n",
    ],
)
def test_numbers_that_have_one_reading(text, saved):
    assert read_table(saved(text))["y"].tolist() == [1458.5, -703, 12]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("q,r\n" + "a;b,1.5\nc;d,2.5\n" * 6, ["a;b", 1.5]),
        ("q,r\n" + "#ff0000,1\nblue,2\n" * 6, ["#ff0000", 1]),
        ("how many\n" + "1 child\n2 children\n" * 6, ["1 child"]),
        ('"x"\n"1" 67\n' + "".join(f'"{i}" 1.5\n' for i in range(2, 13)), [67]),
        ("#kids,cars\n" + "1,2\n0,1\n" * 6, [1, 2]),
        ("a b\n" + "".join(f"{i} 1.5 x\n" for i in range(12)), [1.5, "x"]),
    ],
)
def test_marks_inside_cells(text, first, saved):
    table = read_table(saved(text))
    assert len(table) == 12 and table.iloc[0].tolist() == first


BODY = "a,b\n" + "".join(f"{i % 3}.5,{i % 4 + 1}\n" for i in range(12))


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("Survey of 2020\n" + BODY, 1),
        ("Survey,\n,\n" + BODY, 1),
        ("Survey, wave 2\n\n" + BODY, 1),
        (BODY + "Total,30\n", 14),
        (BODY + "Mean,2.5\n", 14),
        (BODY + "\nSource: the lab\n", 15),
        (BODY.replace("1.5,2\n", "1.5,2\nSubtotal,3\n"), 4),
        (BODY.replace("1.5,2\n", "1.5,2\n# 9.5,3\n"), 4),
    ],
)
def test_skipped_lines_are_reported(text, line, saved):
    clean = read_table(saved(BODY, "clean.csv"))
    with pytest.warns(us.UnswitchWarning, match=f"skipped line {line} "):
        table = read_table(saved(text))
    assert list(table) == ["a", "b"] and table.to_numpy().tolist() == clean.to_numpy().tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Survey, wave 2\n" + BODY, "put an empty line"),
        (BODY.replace("a,b\n", "a,b\ncm,kg\n"), "line 2 of column 'a' holds 'cm'"),
        ("q1,q2\nDo you smoke?,Any pain?\n" + "yes,no\nno,yes\n" * 9, "holds 'Do you smoke"),
        (BODY.replace("a,b\n", "a,b\n-,-\n"), "line 2 of column 'a' holds '-'"),
        ("3,7,12\n" + "1,2,3\n3,1,2\n2,3,1\n" * 5, "values or column names"),
        ("a,b\n" + "1,2,3\n3,1,2\n" * 5, "2 names, and most lines have 3"),
        ("a;b\n" + "1;2\n" * 300 + "1.458;2\n" + "3;4\n" * 700, "decimals or thousands"),
        ("Heights,\n2019,2020\n" + BODY[4:], "column 2 has values but no name"),
        (BODY + "18,30\n", "line 14 is the sum"),
        (BODY + BODY, "line 14 repeats the header"),
        (BODY.replace("1.5,2", '"1.5,2'), "quotation mark on line 3"),
        (BODY.replace("a,b", "a,"), "column 2 has values but no name"),
    ],
)
def test_a_line_of_the_tables_own_width_is_never_dropped_in_silence(text, message, saved):
    with pytest.raises(us.InputError, match=message):
        read_table(saved(text))


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_workbooks_and_parquet(suffix, tmp_path):
    frame = pd.DataFrame(
        {"size": [1.234, 2.5, np.nan, 4], "pain": ["None", "mild", "None", "mild"]}
    )
    path = tmp_path / f"data{suffix}"
    (frame.to_excel if suffix == ".xlsx" else frame.to_parquet)(path)
    pd.testing.assert_frame_equal(read_table(path).reset_index(drop=True), frame, check_dtype=False)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(us.InputError, match="is not a whole"):
        read_table(path)


def test_a_missing_engine_is_named(tmp_path, monkeypatch):
    pd.DataFrame({"y": [1, 2]}).to_excel(tmp_path / "data.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(us.InputError, match=r"workbook.*needs the package openpyxl"):
        read_table(tmp_path / "data.xlsx")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            '\ufeff"",id,a,b,note\r\n"p1",003,1.10,2e0,NA\r\n"p2",-x,4, 5.5,"two\nlines, too"\r\n',
            '\ufeff"",id,a,b,note\r\n"p1",003,2e0,1.10,NA\r\n"p2",-x,0.25, 4,"two\nlines, too"\r\n',
        ),
        ("n;a;b\n;1,10;2\nx;4;5,5", "n;a;b\n;2;1,10\nx;0,25;4"),
        ('a,b\n"1,10",2\n4,"5,5"\n', 'a,b\n2,"1,10"\n"0,25",4\n'),
        ('"a" "b"\n"1"  1.10 2\n"2"  4 5.5\n', '"a" "b"\n"1"  2 1.10\n"2"  0.25 4\n'),
    ],
)
def test_a_sheet_is_written_back_as_typed(before, after, saved, tmp_path):
    sheet = read_sheet(saved(before))
    assert sheet.row_names == (
        ["p1", "p2"] if "p1" in before else ["1", "2"] if '"1"' in before else None
    )
    sheet.write(tmp_path / "out.csv", sheet.table.assign(a=[2, 0.25], b=[1.1, 4]))
    assert (tmp_path / "out.csv").read_bytes().decode() == after


@pytest.mark.filterwarnings("ignore::unswitch.UnswitchWarning")
@pytest.mark.parametrize("name", ["id_mvn", "index_twice"])
def test_row_numbers_are_not_modelled(name):
    assert us.fit(INPUTS / f"{name}.csv", 1, "mvnormal").mixture.mean.shape == (1, 2)


def test_a_column_that_counts_the_rows():
    frame = pd.read_csv(INPUTS / "id_mvn.csv")
    with pytest.warns(us.UnswitchWarning, match="Left out the column 'id'"):
        us.fit(frame.sample(frac=0.8, random_state=0), 1, "mvnormal")
    with pytest.raises(us.AmbiguousError, match="'week' counts the rows"):
        us.fit(frame.rename(columns={"id": "week"}), 1, "mvnormal")
    assert us.fit(frame, 1, "mvnormal", columns=list(frame)).mixture.mean.shape == (1, 3)
