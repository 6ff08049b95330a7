"""Files as people and spreadsheets write them, through ``fit``."""

from pathlib import Path

import openpyxl
import pytest

from gallery.cli.reading import rows

CLEAN = "site,hours,faults\nnorth,2.5,4\nsouth,10,0\neast,0.25,7\n"
FIT = "fit poisson-rate --counts faults --exposure hours --shape 1 --rate 1 --method exact --json"
# Gamma(1 + 11, 1 + 12.75)
MEAN = 12 / 13.75


@pytest.fixture
def fit(command):
    def run(text, options="", line=FIT):
        Path("data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return command(f"{line} data.csv {options}")

    return run


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("2.5", '"2,5"').replace("0.25", '"0,25"'),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Faults,,\n,,\n" + CLEAN,
    "export details": "Exported,2024,v2\n" + CLEAN,
    "comments": "# hours, faults, and more\n" + CLEAN.replace("south", "# a, b, c\nsouth"),
    "NumPy's header": "# hours,faults\n2.5,4\n10,0\n0.25,7\n",
    "blank rows": CLEAN.replace("south", "\n  \nsouth") + ",,\n",
    "header case": CLEAN.replace("hours,faults", "HOURS , Faults"),
    "spaces": CLEAN.replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "exponents": CLEAN.replace("10,0", "1E1,0.0"),
    "numbered names": CLEAN.replace("north", "#1"),
    "repeated header": CLEAN.replace("east", "site,hours,faults\neast"),
    "totals": CLEAN + "Total,12.75,11\n",
    "subtotals": CLEAN.replace("east", "Inland total,12.5,4\neast"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_same_result_as_the_clean_file(fit, text):
    assert fit(text).json["variables"]["rate"]["mean"] == pytest.approx(MEAN)


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "NaN", "#N/A", "-999.0"])
def test_missing_values_are_counted_and_never_zero(fit, gap):
    result = fit(CLEAN + f"west,100,{gap}\n", "--missing -999").json
    assert result["variables"]["rate"]["mean"] == pytest.approx(MEAN)
    assert "Column faults has 1 missing value (row 5)." in result["notes"]


def test_a_totals_row_is_reported_and_can_be_kept(fit):
    assert "Skipped 1 totals row (row 5)" in fit(SAME["totals"]).err
    kept = fit(SAME["totals"], "--totals keep").json
    assert kept["variables"]["rate"]["mean"] == pytest.approx(23 / 26.5)


UNCLEAR = {
    "unlabelled sum": (CLEAN + ",12.75,11\n", "row 5 looks like a totals row", "--totals drop"),
    "foreign sum": (CLEAN + "Insgesamt,12.75,11\n", "row 5 looks like", "--totals drop"),
    "average": (CLEAN + "Average,4.25,4\n", "labelled 'average'", "--totals drop"),
    "three decimals": (
        "hours;faults\n2,500;4\n10,250;7\n",
        "row 2, column hours",
        "--decimal comma",
    ),
    "three after a point": ("hours;faults\n2.500;4\n10.250;7\n", "'2.500' may", "--decimal point"),
    "cp1252": (CLEAN.replace("east", "öst").encode("cp1252"), "not utf-8", "--encoding cp1252"),
    "utf-16": (CLEAN.encode("utf-16"), "not utf-8", "--encoding utf-16"),
}


@pytest.mark.parametrize(("text", "message", "remedy"), UNCLEAR.values(), ids=UNCLEAR)
def test_an_unclear_file_is_refused_with_an_option_that_settles_it(fit, text, message, remedy):
    refused = fit(text)
    assert (refused.status, refused.out) == (2, "")
    assert message in refused.err and remedy in refused.err
    assert fit(text, remedy).json["variables"]["rate"]["mean"] == pytest.approx(MEAN)


def test_thousands_marks_are_read_once_the_decimal_mark_is_known(fit):
    for text, mark in (("1,999.0;1,999", "point"), ("1.999,0;1.999", "comma")):
        result = fit(f"hours;faults\n{text}\n", f"--decimal {mark}").json
        assert result["exact"]["posterior"] == {"rate": "Gamma(2000, 2000)"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "# note\n\n" + CLEAN.replace(",7", ",seven"),
            "row 6, column faults: --counts must be a n",
        ),
        (CLEAN.replace("2.5", "").replace(",7", ",-7"), "row 4, column faults: --counts must be z"),
        (CLEAN.replace(",7", ",7.5"), "row 4, column faults: --counts must be a whole number"),
        (CLEAN.replace("10", "#DIV/0!"), "row 3, column hours"),
        (CLEAN.replace("faults", "errors"), "Its columns (row 1) are: site, hours, errors."),
        (CLEAN.replace("site", "faults"), "several columns called 'faults'"),
        (CLEAN.replace("2.5", "2,5"), "row 2 has 4 cells, but the header has 3"),
        (CLEAN + "Source: me\n", "row 5 has 1 cell"),
        (CLEAN.replace("south", '"south'), "row 3: unexpected end of data"),
        ("site,hours,faults\n", "no rows of data"),
        ("", "is empty"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(fit, text, message):
    outcome = fit(text)
    assert outcome.status == 2
    assert message in outcome.err


def test_a_value_is_not_taken_for_a_column(fit):
    outcome = fit("party,vote\nred,yes\nblue,no\nred,yes\n", line="fit beta-binomial --heads yes")
    assert "no column 'yes'. Its columns (row 1) are: party, vote." in outcome.err


def test_a_file_without_columns_named_is_not_the_example(fit):
    outcome = fit(CLEAN, line="fit poisson-rate")
    assert outcome.status == 2
    assert "site, hours, faults" in outcome.err


def test_a_lone_column_keeps_its_decimal_commas(fit):
    line = "fit waiting-times --waits wait --shape 1 --rate 1 --method exact --json"
    assert (
        fit("wait\n1,5\n2,25\n", line=line).json["exact"]["posterior"]["rate"] == "Gamma(3, 4.75)"
    )


def test_categories_keep_their_names_and_near_duplicates_are_pointed_out(fit):
    line = "fit dirichlet-multinomial --categories kind --weights n --method exact --json"
    result = fit("kind,n\nNone,3\ncaf\u00e9,1\n cafe\u0301,1\nAa,0\naa,1\n", line=line).json
    means = {name: row["mean"] for name, row in result["variables"].items()}
    assert means == pytest.approx(
        {"theta[None]": 0.4, "theta[caf\u00e9]": 0.3, "theta[Aa]": 0.1, "theta[aa]": 0.2}
    )
    assert "'Aa' and 'aa'" in result["notes"][-1]


def test_a_factory_that_takes_gaps_keeps_the_row(fit):
    line = "fit naive-bayes --features u,v --labels kind --method exact --json"
    result = fit("kind,u,v\na,y,\na,n,y\nb,y,n\n,y,y\n", line=line).json
    assert result["variables"]["shares[a]"]["mean"] == pytest.approx(3 / 5)
    assert "Left out 1 row with missing values." in result["notes"]


def test_workbooks(command):
    book = openpyxl.Workbook()
    book.active.append(["Nothing here"])
    sheet = book.create_sheet("Log")
    for row in [["Report"], [], ["Hours", "faults"], [2.5, 4], [10, 0], [3, None], [0.25, "7"]]:
        sheet.append(row)
    book.save("data.xlsx")
    result = command(f"{FIT} data.xlsx --sheet log").json
    assert result["variables"]["rate"]["mean"] == pytest.approx(MEAN)
    assert "Column faults has 1 missing value (row 6)." in result["notes"]
    assert "--sheet picks another" in command(f"{FIT} data.xlsx").err
    Path("data.xlsx").write_text(CLEAN)
    assert "cannot be read as an .xlsx workbook" in command(f"{FIT} data.xlsx").err


def test_limits(fit, command):
    assert "5,000,001 rows, and the limit is" in fit("faults\n" + "1\n" * (rows.MAX_ROWS + 1)).err
    with open("data.csv", "wb") as file:
        file.truncate(rows.MAX_BYTES + 1)
    assert "250,000,001 bytes, and the limit is" in command(f"{FIT} data.csv").err


@pytest.mark.parametrize("rows", ["1,1\n2,2\n3,3", "4,2\n1,3\n7,5"])
def test_a_few_rows_that_add_up_by_chance_are_data(fit, rows):
    assert "Read 3 rows" in fit(f"hours,faults\n{rows}\n").err


def test_a_cell_that_slips_under_a_trailing_separator_is_refused(fit):
    assert "row 3 has 3 cells" in fit("faults,hours,\n1,4,\n2,5,5\n").err


def test_columns_may_be_called_by_numbers(fit):
    line, text = "fit poisson-rate --rate 1 --method exact --counts", "site,2020,2021\na,3,1\nb,4,5"
    assert "rate ~ Gamma(7, 3)" in fit(text, line=f"{line} 2021").out
    refusal = fit(text, line=f"{line} 2022").err
    assert "no column '2022'. Its columns (row 1) are: site, 2020, 2021." in refusal
