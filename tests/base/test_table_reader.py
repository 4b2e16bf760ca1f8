import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitterlab.base.errors import InputError
from jitterlab.base.table_reader import read_table


@pytest.fixture
def table_of(tmp_path):
    def read(text):
        (tmp_path / "table").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "table")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "name,time\na,1234.5\nb,2\n",
        "name;time\na;1.234,5\nb;2\n",
        "name\ttime\na\t1 234,5\nb\t2\n",
        'name,time\na,"1,234.5"\nb,2e0\n',
        "name   time\na    1234.5\nb    2\n",
        "# name time\na 1234.5\nb 2\n",
        "Results of Monday\n\n Name , TIME ,\n\na,1234.5,\n,,\nb,+2,\n",
    ],
)
def test_numbers_are_read_as_people_write_them(table_of, text):
    table = table_of(text)
    assert table.numbers(table.column("time")).tolist() == [1234.5, 2]
    assert table.texts(table.column("name")).tolist() == ["a", "b"]


def test_an_ambiguous_mark_is_refused_until_a_line_settles_it(table_of):
    with pytest.raises(InputError, match="line 2, column 'time': '1.234' is ambiguous"):
        table_of("name;time\na;1.234\n").numbers("time")
    assert table_of("# decimal: comma\nname;time\na;1.234\n").numbers("time").tolist() == [1234]


def test_lists_of_cpus_are_no_sign_of_decimal_commas(table_of):
    assert table_of('cpus,time\n"0,1",1.234\n"2,3",2.345\n').numbers("time").tolist() == [1.234, 2.345]
    assert table_of("load;time\n0,75;1.234\n2,25;2.345\n").numbers("time").tolist() == [1234, 2345]


@pytest.mark.parametrize(
    "text",
    [
        '"name" "time"\n"1" "a b" 1.5\n"3" "c" 2\n',
        '"name","time"\n"x","a b",1.5\n"y","c",2\n',
        '"name";"time"\n"1";"a b";1,5\n"2";"c";2\n',
        "name\ttime\n1\ta b\t1.5\n2\tc\t2\n",
    ],
)
def test_the_row_names_of_r_have_no_heading(table_of, text):
    table = table_of(text)
    assert (table.texts("name").tolist(), table.numbers("time").tolist()) == (["a b", "c"], [1.5, 2])


def test_unquoted_decimal_commas_are_no_row_names(table_of):
    with pytest.raises(InputError):
        table_of("run,time\n1,2,5\n2,3,5\n").column("time")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("level", ["µs", "größer", "\u2013", "“€”"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_text_is_read_however_it_was_encoded(tmp_path, encoding, level, end):
    (tmp_path / "t").write_bytes(f"A,y{end}{level},1{end}+,2{end}".encode(encoding))
    assert read_table(tmp_path / "t").texts("A").tolist() == [level, "+"]


def test_utf_16_with_no_mark_is_refused_by_name(tmp_path):
    (tmp_path / "t").write_bytes("A,y\n1,2\n".encode("utf-16-le"))
    with pytest.raises(InputError, match="UTF-16 with no byte-order mark"):
        read_table(tmp_path / "t")


def test_a_stray_nul_does_not_make_it_utf_16(table_of):
    assert table_of("name,time\na\0b,1\nc,22\n").numbers("time").tolist() == [1, 22]


def test_what_is_left_out_is_counted(table_of):
    table = table_of("a,b\n1,2\na,b\n3,4\n5")
    assert table.skipped == {"repeated headers": 1, "cut last lines": 1}
    assert table.cells.index.tolist() == [2, 4]


def test_a_gap_is_an_error_unless_it_is_allowed(table_of):
    table = table_of("a,b\n1,2\n3,n/a\n")
    with pytest.raises(InputError, match="line 3, column 'b': 'n/a' is not a number"):
        table.numbers("b")
    assert str(table.numbers("b", allow_missing=True).tolist()) == "[2.0, nan]"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3\n5,6\n", "line 3: '3' has 1 cells under 2"),
        ("a,a\n1,2\n", "2 columns are called 'a'"),
        ("1,2\n3,4\n", "Add a header row"),
        ("", "is empty"),
    ],
)
def test_a_broken_table_is_refused_with_its_place(table_of, text, message):
    with pytest.raises(InputError, match=message):
        table_of(text)


def test_a_misspelt_column_gets_a_suggestion(table_of):
    with pytest.raises(InputError, match="Did you mean 'runtime'"):
        table_of("runtime,cores\n1,2\n").column("runtme")


@given(st.lists(st.integers(0, 2**62), min_size=1, max_size=5))
def test_seconds_become_nanoseconds_without_losing_a_digit(tmp_path_factory, times):
    path = tmp_path_factory.getbasetemp() / "seconds.csv"
    path.write_text("time,n\n" + "".join(f"{time // 10**9}.{time % 10**9:09},1\n" for time in times))
    assert read_table(path).integers("time", 10**9).tolist() == times
