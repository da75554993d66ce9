import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatpurge.cli.spreadsheet import read_ids
from chatpurge.core.errors import InvalidInput
from chatpurge.operations.spreadsheets import reading

UUID = "3f2b8c1e-9a4d-4e7b-8c21-5d6f7a8b9c0d"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("sheets") / "ids.csv"

    def read(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_ids(path, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "c1\nc10\n",
        "\ufeffc1\r\n\r\n c10\u3000\r\nc1",
        "c1\rc10\r",
        "c1;\u3000;\n;;\nc10\t",
        '"c1",\n"c10",\n',
        "chat_id\nc1\nc10\n",
        '\ufeff"Chat ID"\r\nc1\r\nc10\r\n',
        "ＣＨＡＴ＿ＩＤ\nc1\nc10\n",
        "user;chatId;メモ\nu1;c1;解約, 至急\nu2;c10;\n",
        "user\tCHAT-ID\nu1\tc1\n\t\nu2\tc10\n",
        "sep=;\r\nnote;chat_id\r\na,b;c1\r\n;c10\r\n",
        "削除依頼,,\nExported,2026-12-01,\n,,\nno, chat_id ,note\n1,c1,\n,,\n2,c10,\n",
        "Chats to delete; see ticket\n\nchat_id\nc1\nc10\n",
        'note,chat_id\n"one\nu9,c9\n""two""",c1\n,c10\n',
        "user,chat_id\nu1,c1\nuser,chat_id\nu2,c10\nu3,c1\n",
        "chat_id,note\nc1,x\nc10\n",
        "chat_id,note\nc1,x,\nc10,y,\n",
        "user,chat_id,\nu1,c1\nu2,c10\n",
        'chat_id\n="c1"\n"=""c10"""\n',
    ],
)
def test_ids_are_read_as_people_save_them(read, content):
    assert read(content) == ["c1", "c10"]


@pytest.mark.parametrize(
    "ids", [["007", "7"], ["12e34", "1E5"], ["a,b", 'c"d'], ["会話 1", "会話 2"], ["é" * 64]]
)
def test_an_id_under_a_header_is_kept_as_written(read, ids):
    text = io.StringIO()
    csv.writer(text).writerows([cell] for cell in ["chat_id", *ids])
    assert read(text.getvalue()) == ids


@pytest.mark.parametrize("ids", [["alpha", "beta"], ["c1", "no-such-chat"], [UUID], ["10", "9"]])
def test_the_first_id_of_a_plain_list_is_kept(read, ids):
    assert read("\n".join(ids)) == ids


def test_the_named_column_wins_over_chat_id(read):
    assert read("chat_id,会話 ID\nx1,c1\n", column="会話ID") == ["c1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,conversation\n1,c1\n", "line 1 has several columns.*--column"),
        ("c1\nc2,c3\n", "line 2 has several columns"),
        ("chat_id,Chat ID\nc1,c2\n", "line 1 has more than one column"),
        ("a;chat_id;b,chat_id,c\n1;2;3,4,5\n", "line 1 mixes delimiters"),
        ("id\nalpha\n", "line 1 may be a header"),
        ("conversation_id\nc1\n", "line 1 may be a header"),
        ("削除対象1\nc1\n", "line 1 may be a header"),
        ("Sheet1\nc1\n", "line 1 may be a header"),
        ("SUP-1234\nc1\n", "line 1 may be a header"),
        (f"batch2\n{UUID}\n", "line 1 may be a header"),
        ("Chats to delete\nc1\n", "line 1 looks like a title"),
        ("c1\nchat_id\nc2\n", "line 1 looks like an id, but is above the header"),
        ("user,chat_id\nu1,c1\nchat_id,user\nc2,u2\n", "line 3 looks like a second, different header"),
        ("name,chat_id,note\nAnn,c1,\nLee, Bo,c2,\n", "line 3 has 4 cell"),
        ("user,chat_id,other\nu1,c1,x1\nc2,x2\n", "line 3 has 2 cell"),
        ("name,chat_id,\nAnn,c1\nLee, Bo,c2\n", "line 3 has 3 cell"),
        ("chat_id,note\n1,c1,x\n", "line 2 has 3 cell"),
        ("chat_id,note\nc1,first\nsecond\n", "line 3 has 1 cell"),
        ("chat_id,note\nc1;x\n", "line 2 has 1 cell"),
        ("chat_id\nc1,c2\n", "line 2 has a comma"),
        ('chat_id,note\nc1,"a\nb"\nc2,"open\nc3,x\n', "line 4 has a quote that is not closed"),
        ("sep=,\nchat_id,note\nc1,x\n,y\n", "line 4 has nothing in the column"),
        ("name,chat_id\nAnn,17\nTotal,1\n", "line 3 looks like a row of totals"),
        ("chat_id\nc1\n合計\n", "line 3 looks like a remark"),
        ("chat_id,note\nc1,x\nExported on Monday,\n", "line 3 looks like a remark"),
        ("chat_id\n1.23E+15\n", "line 2 has a number in scientific notation.*as Text"),
        ("chat_id;a\n1,23E+15;x\n", "line 2 has a number in scientific notation"),
        ("chat_id\n1234.0\n", "line 2 has a formatted number"),
        ("chat_id\n1-Mar\n", "line 2 has a date"),
        ("chat_id\nc1\n#N/A\n", "line 3 has an error value"),
        ("chat_id\nc1\n```\n", "line 3 has text with a stray quote"),
        ("chat_id\n'007\n", "line 2 has text with a stray quote"),
        ("chat_id\n1234567890123450000\n", "line 2: .*15th digit"),
        ("chat_id\nc\u200b1\n", "line 2 has a line break or an invisible character"),
        ('chat_id,a\n"c1\nc2",x\n', "line 2 has a line break"),
        ("chat_id\n" + "é" * 65, "line 2 has an id that is not 1 to 128 bytes"),
        ("", "holds no ids"),
        ("chat_id,note\n,\n", "holds no ids"),
        (b"PK\x03\x04\x14\x00", "is a workbook.*CSV UTF-8"),
    ],
)
def test_what_could_be_misread_is_refused_by_line(read, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content)


def test_a_named_column_that_is_missing_is_not_read_as_a_list(read):
    with pytest.raises(InvalidInput, match="has a column thread"):
        read("c1\nc2\n", column="thread")


@pytest.mark.parametrize("encoding", ["cp932", "utf-16", "utf-16-le"])
def test_another_encoding_is_read_only_when_named(read, encoding):
    content = "chat_id\tメモ\r\nc1\t表示\r\n".encode(encoding)
    assert read(content, encoding=encoding) == ["c1"]
    with pytest.raises(InvalidInput, match="--encoding"):
        read(content)


def test_a_codec_that_fails_without_a_place_is_a_clear_error(read):
    with pytest.raises(InvalidInput, match="is not undefined text"):
        read("c1", encoding="undefined")


def test_an_unknown_encoding_or_a_missing_file_is_named(read, tmp_path):
    with pytest.raises(InvalidInput, match="--encoding klingon"):
        read("c1", encoding="klingon")
    with pytest.raises(InvalidInput, match=r"absent\.csv: cannot be read"):
        read_ids(tmp_path / "absent.csv")


def test_the_limit_counts_distinct_ids(read):
    ids = [f"c{number}" for number in range(100_000)]
    assert read("\n".join([*ids, "c0"])) == ids
    with pytest.raises(InvalidInput, match="line 100001 takes it past 100,000"):
        read("\n".join([*ids, "d0", '"never reached']))


def test_an_oversize_file_is_refused(read, monkeypatch):
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(InvalidInput, match="larger than 1 MiB"):
        read("c1\n" * (1 << 19))


NOTES = st.text(',;\t|"\r\n c1表', max_size=8)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(st.integers(0, 9).map("c{}".format), NOTES, NOTES), min_size=1, max_size=5),
    order=st.permutations(range(3)),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_no_text_in_other_columns_changes_the_ids(read, rows, order, delimiter, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([row[index] for index in order] for row in [("Chat ID", "件名", "note"), *rows])
    assert read(text.getvalue()) == list(dict.fromkeys(row[0] for row in rows))


def test_users_and_chats_are_not_taken_for_each_other(read):
    assert read("chat_id,User ID\nc1,u1\n", of="user") == ["u1"]
    assert read("ann@example.com\nbo@example.com\n", of="user") == ["ann@example.com", "bo@example.com"]
    with pytest.raises(InvalidInput, match="line 1 may be a header"):
        read("leavers\na@b.jp\n", of="user")
    for content, of in (("user_id\nu1\n", "chat"), ("chat_id\nc1\n", "user")):
        with pytest.raises(InvalidInput, match="line 1 names a column of"):
            read(content, of=of)
