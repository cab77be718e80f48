"""Every record of a text becomes a row, or is named in a caution or a refusal."""

import csv
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables.both_ways import assert_refused, cautions, read_both, saved

import covey
from covey.tables.io.delimited import _count_fields

RNG = np.random.default_rng(0)
X = (RNG.normal(size=(120, 3)) + 20).round(2)
NUMBERS = [",".join(map(str, row)) for row in X]
NAMED = [f"s{place},{row}" for place, row in enumerate(NUMBERS)]
COUNTS = [f"s{place},{a},{b},{c}" for place, (a, b, c) in enumerate(RNG.integers(900, size=(120, 3)))]
SUMS = ",".join(f"{total:.2f}" for total in X.sum(axis=0))


def text(*lines):
    return "\n".join(lines) + "\n"


def with_items(odd, separator=",", usual="tap"):
    lines = (f"{row.replace(',', separator)}{separator}{odd.get(place, usual)}" for place, row in enumerate(NUMBERS))
    return text(separator.join(["a", "b", "c", "item"]), *lines)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (with_items({50: '"', 110: '"'}), 52),
        (with_items({50: '"', 51: '"', 70: '"', 71: '"'}), 52),
        (with_items({50: '"Big pipe', 51: 'pipe 12"', 3: '"a, b"'}), 52),
        (with_items({5: '"Big pipe', 110: 'pipe 12"'}, "\t"), 7),
        (with_items({5: '"Big pipe', 60: 'pipe 12"'}, ";").replace("\n", "\r\n"), 7),
        (with_items({5: '"Big pipe'}).replace(NUMBERS[30], '1",2,3'), 7),
        (with_items({5: '12"'}).replace("item", '"item'), 1),
        (with_items({50: '"'}), 52),
        (with_items({50: '"say "hi", ok"'}), 52),
        (text("name,town", "Ann,Leeds", 'Bob,"', 'Cy,"', "Di,York", 'Ed,"', 'Flo,"'), 3),
    ],
    ids=range(10),
)
def test_stray_quotes_are_refused_with_their_line(content, line, tmp_path):
    assert_refused(saved(tmp_path, content), f"a quote in line {line} ")


@pytest.mark.parametrize(
    ("written", "cell"),
    [
        (r'"say \"hi\", ok"', 'say "hi", ok'),
        (r'"pipe 12\""', 'pipe 12"'),
        (r'"12\", long"', '12", long'),
        ('"two\nlines \\"here\\""', 'two\nlines "here"'),
        ('"C:\\data\\"', "C:\\data\\"),
        (r'"{""k"": ""say \""hi\""""}"', r'{"k": "say \"hi\""}'),
        ('5" disk', '5" disk'),
        ('"Big" pipe', '"Big" pipe'),
        ('"say "hi" ok"', '"say "hi" ok"'),
        (' "x, y" ', "x, y"),
        ('"12 High St, Leeds\nYorkshire, UK, Europe, Earth"', "12 High St, Leeds\nYorkshire, UK, Europe, Earth"),
    ],
)
def test_quoted_cells_keep_their_text(written, cell, tmp_path):
    found = read_both(saved(tmp_path, with_items({2: written, 60: '"a, b"', 110: written})))
    assert found.cells.height == 120
    assert found.cells["item"].gather([2, 60, 110]).to_list() == [cell, "a, b", cell]


def test_a_tab_separated_cell_may_open_with_a_quote(tmp_path):
    found = read_both(saved(tmp_path, with_items({5: '"Big pipe', 110: '"Small pipe'}, "\t")))
    assert found.cells["item"].gather([5, 6, 110]).to_list() == ['"Big pipe', "tap", '"Small pipe']


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.text('a1 ,;\t"\\\n', max_size=6)] * 2), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_standard_csv_reads_back(tmp_path_factory, pairs, separator):
    rows = [[str(place), *pair, "0.5"] for place, pair in enumerate([("x", "y")] * 30 + pairs)]
    lines = io.StringIO()
    csv.writer(lines, delimiter=separator).writerows([["n", "one", "two", "size"], *rows])
    found = read_both(saved(tmp_path_factory.mktemp("csv"), lines.getvalue()), separator=separator)
    assert found.cells.fill_null("").rows() == list(map(tuple, rows))


@pytest.mark.parametrize("separator", [" ", "§"])
def test_other_separators(separator, tmp_path):
    content = text("a  b", '  1 "x  y"', "2   z ") if separator == " " else text("a§b", '1§"x  y"', "2§z")
    assert read_both(saved(tmp_path, content), separator=separator).cells.rows() == [("1", "x  y"), ("2", "z")]


@pytest.mark.parametrize("line_break", ["\r", "\r\r\n"])
def test_odd_line_breaks(line_break, tmp_path):
    content = with_items({7: '"two\nlines"'}).replace("p\n", "p" + line_break).replace('"\n', '"' + line_break)
    found = read_both(saved(tmp_path, content))
    assert found.cells["item"].value_counts(sort=True).rows() == [("tap", 119), ("two\nlines", 1)]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("store,2026-01,2026-02,2026-03", NAMED),
        ("store,31/01/2026,28/02/2026,31/03/2026", COUNTS),
        ("store,202511,202512,202601", COUNTS),
        ("area,0-17,18-64,65+", COUNTS),
        ("area,<18,18-64,>64", NAMED),
        ("area,1,2,3+", COUNTS),
        ("land,1990,2000,2005", COUNTS),
        ("shop,08:00,09:00,10:00", COUNTS),
        ("fund,5%,50%,95%", NAMED),
        ("sample,400.5,401.0,401.5", NAMED),
        ("2026-01,2026-02,2026-03", NUMBERS),
        ("1,2,3", NUMBERS),
        ("shop,38,40,44", NAMED),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_figures_can_name_columns(header, rows, tmp_path):
    found = read_both(saved(tmp_path, text(header, *rows)))
    assert (found.cells.columns, found.cells.height) == (header.split(","), 120)
    assert "line 1 as the header" in cautions(found)


@pytest.mark.parametrize("first", ["20.5,19.5,21", "<5,19.5,21", "2001,19.5,21", "1e3,-2,$5", "20.5,,"])
def test_a_first_row_of_figures_is_data(first, tmp_path):
    assert read_both(saved(tmp_path, text(first, *NUMBERS))).cells.height == 121


@pytest.mark.parametrize(
    "first",
    [
        "<LOD,ND,",
        "ND,ND,ND",
        "BDL,n.d.,<LOQ",
        "refused,refused,refused",
        ",pending,",
        "-,,",
        "not detected,below the limit,sample was lost",
    ],
)
@pytest.mark.parametrize("label", ["", "s,"])
def test_a_first_row_of_words_is_data(first, label, tmp_path):
    found = read_both(
        saved(tmp_path, text("id," * bool(label) + "a,b,c", label + first, *(NAMED if label else NUMBERS)))
    )
    assert (found.cells.columns[-3:], found.cells.height) == (["a", "b", "c"], 121)


@pytest.mark.parametrize("units", ["mg/L,°C,%", "(m),[s],", "kg,years,USD", "-,-,-"])
def test_units_belong_to_the_header(units, tmp_path):
    found = read_both(saved(tmp_path, text("a,b,c", units, *NUMBERS)))
    assert (found.cells.columns, found.cells.height) == (["a", "b", "c"], 120)
    assert "lines 1 to 2 as the header" in cautions(found)


def answers(*columns):
    return [",".join([str(10**9 + 7 * row), *(RNG.choice(levels) for levels in columns)]) for row in range(120)]


RATING, AGREEMENT, YES_NO = list("12345"), ["Agree", "Neutral", "Disagree"], ["Yes", "No"]
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{number}""}}"' for number in range(4))
HEADERS = {
    "matrix of ratings": (
        ["ID,Shop?,How much?,", ",Response,Price,Speed", *answers(YES_NO, RATING, RATING)],
        ["ID", "Shop?", "How much?: Price", "How much?: Speed"],
    ),
    "matrix of words": (
        ["ID,Shop?,Agree?,", ",Response,Cheap,Quick", *answers(YES_NO, AGREEMENT, AGREEMENT)],
        ["ID", "Shop?", "Agree?: Cheap", "Agree?: Quick"],
    ),
    "tick boxes": (
        ["ID,Seen?,,", ",Alien,Brazil,Casino", *answers(["Alien", ""], ["Brazil", ""], ["Casino", ""])],
        ["ID", "Seen?: Alien", "Seen?: Brazil", "Seen?: Casino"],
    ),
    "single questions": (
        ["ID,Shop?,Age?", ",Response,Open-Ended Response", *answers(YES_NO, RATING)],
        ["ID", "Shop?", "Age?"],
    ),
    "codes, questions and import ids": (
        ["ResponseId,Q1,Q2,Q3", "Response ID,Shop,Price,Speed", IMPORT_IDS, *answers(YES_NO, RATING, RATING)],
        ["ResponseId", "Q1", "Q2", "Q3"],
    ),
    "codes and questions": (
        ["V1,Q1,Q2", "Respondent,Do you shop?,Is it cheap?", *answers(YES_NO, AGREEMENT)],
        ["V1", "Q1", "Q2"],
    ),
    "codes and short labels": (["Q1,Q2,Q3", "Price,Speed,Range", *NUMBERS], ["Q1", "Q2", "Q3"]),
    "years under groups": (
        ["ID,Spend,,Visits,", ",2024,2025,2024,2025", *answers(*[RATING] * 4)],
        ["ID", "Spend: 2024", "Spend: 2025", "Visits: 2024", "Visits: 2025"],
    ),
    "pandas' levels": (
        [",spend,spend,visits", ",mean,sum,mean", "shop,,,", *NAMED],
        ["shop", "spend: mean", "spend: sum", "visits: mean"],
    ),
}


@pytest.mark.parametrize("name", HEADERS)
@pytest.mark.parametrize("title", [[], ["Our survey", ""]])
def test_several_header_rows(name, title, tmp_path):
    lines, names = HEADERS[name]
    found = read_both(saved(tmp_path, text(*title, *lines)))
    assert (found.cells.columns, found.cells.height) == (names, 120)
    assert "as the header" in cautions(found)


def test_a_row_of_ticks_is_no_repeated_header(tmp_path):
    found = read_both(saved(tmp_path, text("Alien,Brazil", *["Alien,", ",Brazil", "Alien,Brazil"] * 9)))
    assert (found.cells.columns, found.cells.height) == (["Alien", "Brazil"], 27)


def test_an_index_beside_text(tmp_path):
    found = read_both(saved(tmp_path, text(",colour,size", "0,red,big", "1,blue,big", "5,red,small")))
    assert (found.cells.columns, found.cells.height) == (["row_id", "colour", "size"], 3)


def test_joined_exports_repeat_all_their_header_rows(tmp_path):
    lines, _ = HEADERS["codes, questions and import ids"]
    found = read_both(saved(tmp_path, text(*lines) + "\ufeff" + text(*lines)))
    assert (found.cells.height, found.gaps.tolist()) == (240, [120] * 3)


def in_groups():
    for start in range(0, 120, 40):
        yield from NAMED[start : start + 40]
        yield f"Shop {start} Total," + ",".join(f"{total:.2f}" for total in X[start : start + 40].sum(axis=0))


TOTALS = {
    "above": [f"Total,{SUMS}", *NAMED],
    "above, with an extra field": [",1,2,3,Grand total", *NAMED],
    "above and below": [f"Totals,{SUMS}", *NAMED, f"Totals,{SUMS}"],
    "above, unlabelled": [f",{SUMS}", *NAMED],
    "below, unlabelled": [*NAMED, f",{SUMS}"],
    "below, in German": [*NAMED, f"Gesamtergebnis,{SUMS}"],
    "below, after a gap": [*NAMED, ",,,", f"Total,{SUMS}", "", "Source: the shop, 2025"],
    "of more rows than are shown": ["Total,9000,9000,9000", *NAMED],
    "sorted into the rows": [*NAMED[:70], f"Total,{SUMS}", *NAMED[70:]],
    "with averages": [*NAMED, f"Total,{SUMS}", "Average," + ",".join(f"{mean:.2f}" for mean in X.mean(axis=0))],
    "subtotals": [*in_groups(), f"Grand Total,{SUMS}"],
}


@pytest.mark.parametrize("name", TOTALS)
def test_totals_are_left_out_and_said(name, tmp_path):
    found = read_both(saved(tmp_path, text("shop,a,b,c", *TOTALS[name])))
    assert found.cells["shop"].to_list() == [f"s{place}" for place in range(120)]
    assert "Left out the totals in line" in cautions(found)


@pytest.mark.parametrize("row", ["Total,21,22,23", "Total Fitness,21,22,23", "s,9000,9000,9000", "Average,1,2,3"])
@pytest.mark.parametrize("place", [0, 60, 120])
def test_rows_that_only_look_like_totals_stay(row, place, tmp_path):
    assert read_both(saved(tmp_path, text("shop,a,b,c", *NAMED[:place], row, *NAMED[place:]))).cells.height == 121


@pytest.mark.parametrize("names", [[f'"{row + 1}"' for row in range(120)], [f"Car {row}" for row in range(120)]])
@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_header_one_field_short(names, separator, tmp_path):
    content = text("a,b,c", *map(",".join, zip(names, NUMBERS, strict=True))).replace(",", separator)
    found = read_both(saved(tmp_path, content))
    assert found.cells.columns[1:] == ["a", "b", "c"]
    assert found.cells["a"].cast(float).to_list() == X[:, 0].tolist()
    assert found.keys == found.cells.columns[:1]
    assert "one field short" in cautions(found)


def test_a_short_header_over_text(tmp_path):
    found = read_both(saved(tmp_path, text("colour,size", "r1,red,big", "r2,blue,big", "r3,red,small")))
    assert (found.cells.columns[1:], found.cells.height) == (["colour", "size"], 3)


def test_decimal_commas_without_quotes_are_no_row_names(tmp_path):
    assert_refused(saved(tmp_path, text("size", "3,5", "7,25", "1,5", "4,75")), "line 2 has 2 fields")


@pytest.mark.parametrize(("header", "name"), [(",a,b,c", "row_id"), ("Unnamed: 0,a,b,c", "Unnamed: 0")])
def test_a_frame_s_index_is_not_clustered(header, name, tmp_path):
    path = saved(tmp_path, text(header, *(f"{place * 37 % 1000},{row}" for place, row in enumerate(NUMBERS))))
    assert read_both(path).keys == [name]
    assert covey.KMeans(2, random_state=0).fit(path).feature_names_in_.tolist() == ["a", "b", "c"]
    assert covey.Segmenter(2).fit(covey.read_table(path)).columns_[0].role == "identifier"


def test_empty_records_leave_gaps_and_blank_lines_do_not(tmp_path):
    lines = ["a,b,c", ",,", *NUMBERS[:90], "", ",,", '"","",""', *NUMBERS[90:], ",,", ""]
    found = read_both(saved(tmp_path, text(*lines)))
    assert (found.cells.height, found.gaps.tolist()) == (120, [0, 90, 90, 120])
    assert cautions(found) == "Left out the empty record in line 2 and 3 more."
    assert read_both(saved(tmp_path, text(",,", *NUMBERS))).gaps.tolist() == [0]
    assert read_both(saved(tmp_path, text("x", "1", "", "2", '""', "3", ""))).gaps.tolist() == [1, 2]


def test_python_is_told_what_is_left_out(tmp_path):
    path = saved(tmp_path, text("a,b,c", *NUMBERS[:5], ",,", *NUMBERS[5:]))
    for read in covey.read_table, covey.KMeans(2).fit:
        with pytest.warns(UserWarning, match="empty record in line 7"):
            read(path)


def test_a_record_that_a_line_break_divides(tmp_path):
    lines = [f"{place},tap,{row}" for place, row in enumerate(NUMBERS)]
    lines[110] = lines[110].replace("tap", "two\nlines")
    assert_refused(saved(tmp_path, text("n,item,a,b,c", *lines)), "lines 112 and 113 seem to be one record")


def test_short_records_are_said(tmp_path):
    found = read_both(saved(tmp_path, text("a,b,c", *NUMBERS[:110], "1,2", *NUMBERS[110:])))
    assert found.cells.row(110) == ("1", "2", None)
    assert "fewer fields than columns in line 112" in cautions(found)


@pytest.mark.parametrize("foot", [["(120 rows)"], ["", "Rows:,120"], [",,,", "Exported by the shop,,,"], ["# end"]])
def test_footnotes(foot, tmp_path):
    found = read_both(saved(tmp_path, text("shop,a,b,c", *NAMED, *foot)))
    assert (found.cells.height, len(found.gaps)) == (120, 0)
    assert "notes under the table" in cautions(found)


@pytest.mark.parametrize("above", [[f"Total,{SUMS}"], ["Summary", "Users,Views,Rate,Sum", "10,20,0.3,4", ""]])
def test_figures_above_the_header(above, tmp_path):
    found = read_both(saved(tmp_path, text(*above, "shop,a,b,c", *NAMED)))
    assert (found.cells.columns, found.cells.height) == (["shop", "a", "b", "c"], 120)
    assert f"begins in line {len(above) + 1}" in cautions(found)


@pytest.mark.parametrize("title", [[], ["Users by day"]])
def test_a_second_table_is_refused(title, tmp_path):
    content = text("shop,a,b,c", *NAMED, "", *title, "Day,Users", "2026-01-01,5", "2026-01-02,7")
    assert_refused(saved(tmp_path, content), "a second table seems to begin in line 123")


def test_a_comment_among_the_rows(tmp_path):
    found = read_both(saved(tmp_path, text("a,b,c", *NUMBERS[:50], "# paused", *NUMBERS[50:])))
    assert (found.cells.height, cautions(found)) == (120, "Left out the comment in line 52.")


def test_a_mark_that_divides_one_column_s_cells_is_no_separator(tmp_path):
    found = read_both(saved(tmp_path, text("id,tags", *(f"{row},a|b|c|d" for row in range(50)))))
    assert found.cells.row(0, named=True) == {"id": "0", "tags": "a|b|c|d"}


def test_a_sparse_last_row_is_no_footnote(tmp_path):
    assert read_both(saved(tmp_path, text("shop,a,b,c", *NAMED, ",,,", "Esso,,,"))).cells["shop"][-1] == "Esso"


def test_a_folder_s_cautions_name_the_file_and_its_gaps_add_up(tmp_path):
    (folder := tmp_path / "data").mkdir()
    saved(folder, text("a,b,c", *NUMBERS), "1.csv")
    saved(folder, text("a,b,c", NUMBERS[0], ",,", *NUMBERS[1:]), "2.csv")
    found = read_both(folder)
    assert (cautions(found), found.gaps.tolist()) == ("data/2.csv: Left out the empty record in line 3.", [121])


ENCODED = {
    "cp1252": ["España", "Peña Muñoz", "Crème", "Göteborg", "£12.50", "5 €", "°C", "Tromsø", "Noël", "São Paulo"],
    "cp1250": ["Kraków Gdańsk Poznań Wrocław", "Plzeň České Budějovice"],
    "cp1251": ["Москва"],
    "cp932": ["東京都 大阪府"],
    "gbk": ["北京 上海"],
    "utf-8": ["é", "東京"],
}


@pytest.mark.parametrize(("encoding", "cell"), [(name, cell) for name, cells in ENCODED.items() for cell in cells])
def test_a_few_accents_among_numbers_show_the_encoding(encoding, cell, tmp_path):
    for content in text("country,sales", f"{cell},1", "France,2"), with_items({119: cell}):
        assert cell in pl.concat(read_both(saved(tmp_path, content.encode(encoding))).cells)


def test_an_accent_far_down_shows_the_encoding(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.tables.io.blocks.STEP_BYTES", 100)
    monkeypatch.setattr("covey.tables.io.blocks.OPENING_BYTES", 100)
    path = saved(tmp_path, with_items({118: "España"}).encode("cp1252"))
    assert read_both(path).cells["item"][118] == "España"
    assert_refused(path, "line 120 is not in UTF-8; give the right `encoding`", encoding="utf-8")


SHOPS = [(f"Shop {row}", f"k{row % 3}", 10 + row * 7 % 50, 100 + row * 13 % 70) for row in range(30)]
SHOP_LINES = "".join(",".join(map(str, shop)) + "\n" for shop in SHOPS)
SHOP_SUMS = f"{sum(shop[2] for shop in SHOPS)},{sum(shop[3] for shop in SHOPS)}"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("text", "first_name", "n_rows"),
    [
        ("shop,,a,b\nKiosk,x,,\n" + SHOP_LINES, "shop", 31),
        ("shop,,a,b\nKiosk,x,n/a,n/a\n" + SHOP_LINES, "shop", 31),
        ("shop,kind,a,\nKiosk,x,TBC,TBC\n" + SHOP_LINES, "shop", 31),
        ("".join(f"u{row}@example.org,{'AB'[row % 2]}\n" for row in range(30)), "column_1", 30),
        (f"shop,kind,a,b\n{SHOP_LINES}All shops,All,{SHOP_SUMS}\n", "shop", 30),
        (f"shop,kind,a,b\n{SHOP_LINES}Total,,{SHOP_SUMS}\nMedian,,35,130\nMin,,10,100\nMax,,59,169\n", "shop", 30),
        (f"shop,kind,a,b\n{SHOP_LINES}Shop,Kind,A,B\n{SHOP_LINES}", "shop", 60),
    ],
    ids=range(7),
)
def test_records_are_told_from_headers_and_statistics(tmp_path, text, first_name, n_rows):
    (tmp_path / "shops.csv").write_text(text)
    table = covey.read_table(tmp_path / "shops.csv")
    assert (table.columns[0], table.height) == (first_name, n_rows)


def test_a_second_header_in_another_order_is_refused(tmp_path):
    (tmp_path / "shops.csv").write_text(f"shop,kind,a,b\n{SHOP_LINES}shop,kind,b,a\n{SHOP_LINES}")
    with pytest.raises(ValueError, match="again in line 32, with its columns in another order"):
        covey.read_table(tmp_path / "shops.csv")


@settings(max_examples=150)
@given(st.lists(st.lists(st.text('a,"\n', max_size=40), min_size=1, max_size=5), min_size=1, max_size=8))
def test_fields_and_lines_are_counted_through_quotes(records):
    written = io.StringIO()
    csv.writer(written, lineterminator="\n").writerows(records)
    n_fields, first_lines = _count_fields(written.getvalue().encode(), b",")
    assert n_fields.tolist() == list(map(len, records))
    assert np.diff(first_lines).tolist() == [1 + "".join(record).count("\n") for record in records[:-1]]
