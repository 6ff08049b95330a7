"""Files as people, spreadsheets and other programs write them, and what ``fit`` makes of them."""

import gzip
import io
import shlex
import zipfile
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from gallery.cli.errors import BadInput
from gallery.cli.fit import read_arguments
from gallery.cli.parser import parse
from gallery.cli.reading import sheets

RATE = "poisson-rate --counts faults --exposure hours"
CLEAN = "site,hours,faults\nnorth,2.5,4\nsouth,10,0\neast,0.25,7\n"
FAULTS = {"counts": [4, 0, 7], "exposure": [2.5, 10, 0.25]}
MEAN = "gaussian-mean --data h"
HEIGHTS = [1.7, 1.9, 1.4]
NAMES = "dirichlet-multinomial --categories c"
TALLY = f"{NAMES} --weights n"
CHANGE = "change-point --counts n --times day"
DAYS = "change-point --times day --counts n"


def workbook(*rows, merged=(), results=None):
    """Return an .xlsx file's bytes. `results` are the stored values of its formulas."""
    book, written, stored = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for span in merged:
        book.active.merge_cells(span)
    book.save(written)
    with zipfile.ZipFile(written) as source, zipfile.ZipFile(stored, "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode().replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
            for formula, value in (results or {}).items():
                xml = xml.replace(f"{formula}</f><v></v>", f"{formula}</f><v>{value!r}</v>")
            target.writestr(name, xml)
    return stored.getvalue()


def save(content):
    content = content if isinstance(content, bytes) else content.encode()
    name = {b"PK": "data.xlsx", b"\x1f\x8b": "data.csv.gz"}.get(content[:2], "data.csv")
    Path(name).write_bytes(content)
    return name


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Return the values that the factory would be given, and under "notes" what is printed."""
    monkeypatch.chdir(tmp_path)

    def run(content, line):
        arguments, file = read_arguments(parse(["fit", *shlex.split(line), save(content)]))
        values = {name: np.asarray(value).tolist() for name, value in arguments.items()}
        return values | {"notes": " ".join(file.notes)}

    return run


@pytest.fixture
def fit(command):
    return lambda content, line: command(f"fit {line} {save(content)} --method exact")


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("2.5", '"2,5"').replace("0.25", '"0,25"'),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "big-endian UTF-16": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "title": "Faults,,\n,,\n" + CLEAN,
    "title with the names in it": "faults and hours by site\n" + CLEAN,
    "export details": "Exported,2024,v2\n" + CLEAN,
    "comments": "# hours, faults, and more\n" + CLEAN.replace("south", "# a, b, c\nsouth"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "NumPy's header": "# hours,faults\n2.5,4\n10,0\n0.25,7\n",
    "savetxt": "# A log of faults\n# hours faults\n2.5e+00 4e+00\n1e+01 0e+00\n2.5e-01 7e+00\n",
    "printed by pandas": "   hours  faults\n0   2.50       4\n1  10.00       0\n2   0.25       7\n",
    "R with named rows": '"hours" "faults"\n"far north" 2.5 4\n"south" 10 0\n"east" 0.25 7\n',
    "blank rows": CLEAN.replace("south", "\n  \nsouth") + ",,\n",
    "header case": CLEAN.replace("hours,faults", "HOURS , Faults"),
    "space after commas": CLEAN.replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": "id,hours,faults\n1,2.5,4,\n2,10,0,\n3,0.25,7,\n",
    "exponents": CLEAN.replace("10,0", "1E1,0.0"),
    "numbered names": CLEAN.replace("north", "#1"),
    "a site called Max": CLEAN.replace("east", "Max"),
    "repeated header": CLEAN.replace("east", "site,hours,faults\neast"),
    "totals that add up": CLEAN + "Total,12.75,11\n",
    "subtotals that add up": CLEAN.replace("east", "Inland total,12.5,4\neast")
    + "Coast total,0.25,7\nGrand total,12.75,11\n",
    **{f"missing as {gap!r}": f"{CLEAN}west,100,{gap}\n" for gap in ("", "NA", "NaN", "#N/A")},
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_same_values_as_the_clean_file(read, content):
    assert FAULTS.items() <= read(content, RATE).items()


FORM = (
    '"Timestamp","How many hours, on average, do you sleep?\n(whole night)","Car?","Comments"\n'
    '"2024/01/05 3:14:15 PM","7","Yes","fine,\nthanks"\n"2024/01/05 3:15:15 PM","6.5","No",""\n'
)
# Name: the file, the options, and the values of the first of them.
PLAIN = {
    "a value equals the header": (
        "heads\nheads\ntails\n", "beta-binomial --heads heads", ["heads", "tails"]),
    "two columns with no header": ("3,10\n4,12\n", "beta-binomial --heads 1 --flips 2", [3, 4]),
    "names with spaces": ("c\nNew York\nLos Angeles\n", NAMES, ["New York", "Los Angeles"]),
    "Excel's hint of the separator": ("sep=;\na;h\nx;1,7\ny;1,9\nz;1,4\n", MEAN, HEIGHTS),
    "thousands apostrophes": ("h\n1'200\n3'400.5\n", MEAN, [1200, 3400.5]),
    "a change of the clocks": (
        "day,n\n2024-03-30T01:00+01:00,1\n2024-03-31T14:00+02:00,5\n", DAYS, [0, 1.5]),
    "a value equals the header beside an index": (
        ",heads\n0,heads\n1,tails\n", "beta-binomial --heads heads", ["heads", "tails"]),
    "total in another column": (
        "id,operation,lived\n1,partial,yes\n2,total,no\n3,total,yes\n",
        "beta-binomial --heads lived", ["yes", "no", "yes"]),
    "a company called Total": ("c\nTotal\nBP\nTotal\n", NAMES, ["Total", "BP", "Total"]),
    "a rating called Average": (
        "c,n\nPoor,4\nFair,7\nAverage,12\nGood,20\nExcellent,9\n", TALLY,
        ["Poor", "Fair", "Average", "Good", "Excellent"]),
    "codes": ("c\n1.1\n1.10\n1.2\n", NAMES, ["1.1", "1.10", "1.2"]),
    "postcodes": ("c\n02134\n10001\n02134", NAMES, ["02134", "10001", "02134"]),
    "accents stored in two ways": (
        "c\nNone\ncaf\u00e9\n cafe\u0301\n", NAMES, ["None", *["café"] * 2]),
    "hashtags": ("c\n#bayes\n#stats\n", NAMES, ["#bayes", "#stats"]),
    "R's row names and an empty column": (
        '"h"\t"w"\n"1"\t1.7\t\n"2"\t1.9\t\n"3"\t1.4\t\n', MEAN, HEIGHTS),
    "write.table": ('"h" "w"\n"1" 1.7 60\n"2" 1.9 80\n"3" 1.4 45\n', MEAN, HEIGHTS),
    "write.table of one column": ('"h"\n"1" 1.7\n"2" 1.9\n"3" 1.4\n', MEAN, HEIGHTS),
    "aligned": ("  h     w\n1.7    60\n1.9    80\n1.4    45\n", MEAN, HEIGHTS),
    "UTF-16": ("name\th\r\nJosé\t1.7\r\nAl\t1.9\r\nBo\t1.4\r\n".encode("utf-16"), MEAN, HEIGHTS),
    "no header": ("1.7\n1.9\n1.4\n", "gaussian-mean --data 1", HEIGHTS),
    "savetxt with no header": ("6e1 1.7\n8e1 1.9\n4e1 1.4\n", "gaussian-mean --data 2", HEIGHTS),
    "a lone column of decimal commas": ("h\n1,7\n1,9\n1,4\n", MEAN, HEIGHTS),
    "three decimals": ("h\n1.234\n2.500\n", MEAN, [1.234, 2.5]),
    "thousands commas": (
        'a,h\nx,"1,200.50"\ny,"2,300.25"\nz,900.10\n', MEAN, [1200.5, 2300.25, 900.1]),
    "thousands spaces": ("a;h\nx;1\u00a0200,5\ny;\u22129,5\n", MEAN, [1200.5, -9.5]),
    "percentages": ("a,h\nx,12%\ny,15.5%\nz,9 %\n", MEAN, [12, 15.5, 9]),
    "truth values": ("a,h\n1,TRUE\n2,FALSE\n3,true\n", MEAN, [1, 0, 1]),
    "columns called by years": (
        "site,2020,2021\na,3,1\nb,4,5", "poisson-rate --counts 2021", [1, 5]),
    "rows that count up": ("hours,faults\n1,1\n2,2\n3,3\n", RATE, [1, 2, 3]),
    "one column adds up by chance": ("hours,faults\n4,2\n1,3\n7,5\n", RATE, [2, 3, 5]),
    "a name with commas, in a list": (
        FORM,
        "naive-bayes --features 'How many hours, on average, do you sleep? (whole night),Car?' "
        "--labels Timestamp", [["7", "Yes"], ["6.5", "No"]]),
    "one text cell among a workbook's numbers": (
        workbook(["h"], [1.234], [2.5], [1.125], ["1,75"]), f"{MEAN} --decimal comma",
        [1.234, 2.5, 1.125, 1.75]),
    "a workbook's nearly whole number": (
        workbook(["n"], [3], ["=0.07*100"], [4], results={"0.07*100": 7.000000000000001}),
        "poisson-rate --counts n", [3, 7, 4]),
    "merged labels": (
        workbook(["c", "n"], ["oak", 3], [None, 4], [None, 5], ["ash", 2], [None, 1],
                 merged=["A2:A4", "A5:A6"]), TALLY, ["oak", "oak", "oak", "ash", "ash"]),
    "a workbook's dates": (
        workbook(["day", "n"], [datetime(2024, 3, 1), 5], [datetime(2024, 2, 28, 12), 1]),
        DAYS, [2, 0.5]),
    "dates that only one order fits": (
        "day,n\n31/01/2024,5\n2/02/2024,1\n", DAYS, [0, 2]),
    "months by name": (
        'day,n\n"Jan 31, 2024",5\n"Feb 2, 2024",1\n', DAYS, [0, 2]),
    "years stay numbers": (
        "day,n\n1851,5\n1852,1\n", DAYS, [1851, 1852]),
}  # fmt: skip


@pytest.mark.parametrize(("content", "line", "expected"), PLAIN.values(), ids=PLAIN)
def test_a_file_with_one_plausible_reading_is_read(read, content, line, expected):
    assert read(content, line)[line.split()[1][2:]] == expected


TIMES = [9.7, 9.9, 9.8, 10, 9.6]
TRIALS = "trial,h\n1,9.7\n2,9.9\n3,9.8\n4,10.0\n5,9.6\n"
COLUMN = [["h"], *([time] for time in TIMES)]
RESULTS = {"AVERAGE(A2:A6)": 9.8, "STDEV(A2:A6)": 0.158}


def footer(*values):
    return {"--totals drop": TIMES, "--totals keep": [*TIMES, *values]}


# Name: the file, the options, and the values of the first of them under each answer.
UNCLEAR = {
    "no header, or a column called 1": (
        "1\n0\n1\n1\n0\n", "beta-binomial --heads 1",
        {"--header none": [1, 0, 1, 1, 0], "--header 1": [0, 1, 1, 0]}),
    "one number or two": (
        "7,5\n2,25\n", "gaussian-mean --data 1",
        {"--separator tab": [7.5, 2.25], "--separator comma": [7, 2]}),
    "Namibia": (
        "c\nNA\nZA\nNA\nBW\n", NAMES,
        {"--not-missing NA": ["NA", "ZA", "NA", "BW"], "--missing NA": ["ZA", "BW"]}),
    "Namibia as an outcome": (
        "c\nNA\nZA\nNA\n", "beta-binomial --heads c --success ZA",
        {"--not-missing NA": ["NA", "ZA", "NA"], "--missing NA": ["ZA"]}),
    "a footer of statistics": (
        TRIALS + "Mean,9.8\nSD,0.158\nMin,9.6\nMax,10\n", MEAN, footer(9.8, 0.158, 9.6, 10)),
    "a footer that starts with the count": (TRIALS + "N,5\nMean,9.8\n", MEAN, footer(5, 9.8)),
    "a footer of extremes": (TRIALS + "Min,9.6\nMax,10\n", MEAN, footer(9.6, 10)),
    "a footer in German": (TRIALS + "Mittelwert,9.8\n", MEAN, footer(9.8)),
    "a footer with no labels": (
        "h\n9.7\n9.9\n9.8\n10\n9.6\n9.8\n0.158\n", MEAN, footer(9.8, 0.158)),
    "a footer of formulas": (
        workbook(*COLUMN, [None], ["=AVERAGE(A2:A6)"], ["=STDEV(A2:A6)"], results=RESULTS),
        MEAN, footer(9.8, 0.158)),
    "one formula right below the data": (
        workbook(*COLUMN, ["=AVERAGE(A2:A6)"], results=RESULTS), MEAN, footer(9.8)),
    "a row called All": (
        "m,hours,faults\na,120,0\nb,80,0\nc,200,6\nAll,400,6\n", RATE,
        {"--totals drop": [0, 0, 6], "--totals keep": [0, 0, 6, 6]}),
    "a sum with no label": (
        CLEAN + ",12.75,11\n", RATE, {"--totals drop": [4, 0, 7], "--totals keep": [4, 0, 7, 11]}),
    "a total that does not add up": (
        CLEAN + "Total,50,20\n", RATE,
        {"--totals drop": [4, 0, 7], "--totals keep": [4, 0, 7, 20]}),
    "a total on top": (
        CLEAN.replace("north", "Total,12.75,11\nnorth"), RATE,
        {"--totals drop": [4, 0, 7], "--totals keep": [11, 4, 0, 7]}),
    "a subtotal": (
        CLEAN.replace("east", "Inland total,12.5,4\neast"), RATE,
        {"--totals drop": [4, 0, 7], "--totals keep": [4, 0, 4, 7]}),
    "Total among the categories": (
        "c,n\nShell,2\nBP,3\nTotal,5\n", TALLY,
        {"--totals drop": ["Shell", "BP"], "--totals keep": ["Shell", "BP", "Total"]}),
    "ditto marks": (
        'site,n\nNorth,3\n",4\n",5\nSouth,1\n', "poisson-rate --counts n",
        {"--no-quotes": [3, 4, 5, 1], "--quotes": [3, 5, 1]}),
    "aligned by tabs": (
        "name\t\th\tw\nAlexander\t1.7\t60\t\nBo\t\t1.9\t80\nChristopher\t1.4\t45\t\n", MEAN,
        {"--separator tabs": HEIGHTS, "--separator tab": [60, 1.9, 45]}),
    "thousands points": (
        "a\th\nx\t1.200\ny\t2.300\nz\t900\nw\t750\n", MEAN,
        {"--decimal comma": [1200, 2300, 900, 750], "--decimal point": [1.2, 2.3, 900, 750]}),
    "three digits after every comma": (
        "a;h\nx;2,500\ny;10,250\n", MEAN,
        {"--decimal comma": [2.5, 10.25], "--decimal point": [2500, 10250]}),
    "points beside a column of decimal commas": (
        "a\th\n0,5\t1.200\n0,7\t2.300\n", MEAN,
        {"--decimal comma": [1200, 2300], "--decimal point": [1.2, 2.3]}),
    "days and months with no year": (
        "day;n\n30.01;9\n31.01;7\n01.02;1\n", DAYS,
        {"--year 2024": [0, 1, 2], "--decimal point": [30.01, 31.01, 1.02]}),
    "dates in either order": (
        "day,n\n01/02/2024,5\n01/03/2024,1\n", DAYS,
        {"--dates day-first": [0, 29], "--dates month-first": [0, 1]}),
    "a title that equals the column": (
        "C\n\nc\nred\nblue\n", NAMES,
        {"--header 3": ["red", "blue"], "--header 1": ["c", "red", "blue"]}),
    "three rows of header": (
        'Q1,c\nA car?,Colour\n"{""ImportId"":""1""}","{""ImportId"":""2""}"\nYes,red\nNo,blue\n',
        NAMES, {"--skip-rows 2,3": ["red", "blue"],
                "--keep-rows 2,3": ["Colour", '{"ImportId":"2"}', "red", "blue"]}),
    "a row of units": (
        "c,mass\ncolour,kg\nred,3\nblue,5\n", NAMES,
        {"--skip-rows 2": ["red", "blue"], "--keep-rows 2": ["colour", "red", "blue"]}),
    "a header of words again": (
        "c,d\nred,big\nc,d\nblue,big\n", NAMES,
        {"--skip-rows 3": ["red", "blue"], "--keep-rows 3": ["red", "c", "blue"]}),
    "a row behind a comment's sign": (
        CLEAN.replace("south", "# south"), RATE,
        {"--skip-rows 3": [4, 7], "--keep-rows 3": [4, 0, 7]}),
    "a short row": (
        CLEAN + "Source: me\n", RATE, {"--skip-rows 5": [4, 0, 7], "--keep-rows 5": [4, 0, 7]}),
    "row names between commas": (
        "h,w\na,1.7,60\nb,1.9,80\nc,1.4,45\n", MEAN, {"--row-names": HEIGHTS}),
    "names in two cases": (
        "c\nMale\nmale\nFemale\n", NAMES,
        {"--similar-names merge": ["Male", "Male", "Female"],
         "--similar-names keep": ["Male", "male", "Female"]}),
    "a code with and without its point": (
        "c\n1\n1.0\n2\n", NAMES,
        {"--similar-names merge": ["1", "1", "2"], "--similar-names keep": ["1", "1.0", "2"]}),
    "a pivot table's labels": (
        "c,n\noak,3\n,4\nash,2\n,1\n", TALLY,
        {'--fill-down "c"': ["oak", "oak", "ash", "ash"], '--missing ""': ["oak", "ash"]}),
    "a merged number": (
        workbook(["h", "w"], [3, 1], [None, 2], [5, 4], merged=["A2:A3"]), MEAN,
        {'--fill-down "h"': [3, 3, 5], '--missing ""': [3, 5]}),
    "a site called Total": (
        CLEAN.replace("south", "Total"), RATE,
        {"--totals drop": [4, 7], "--totals keep": [4, 0, 7]}),
    "a rounded total on top": (
        "g,h\nTotal,14\nA,1\nB,3\nC,9\n", MEAN,
        {"--totals drop": [1, 3, 9], "--totals keep": [14, 1, 3, 9]}),
    "the means of groups": (
        "g,h\nA,1\nA,3\nA mean,2\nB,5\nB,9\nB mean,7\n", MEAN,
        {"--totals drop": [1, 3, 5, 9], "--totals keep": [1, 3, 2, 5, 9, 7]}),
    "a mean with its unit": (TRIALS + "Mean (s),9.9\n", MEAN, footer(9.9)),
    "a standard deviation alone": (TRIALS + "Std Dev,0.16\n", MEAN, footer(0.16)),
    "a mean in German among names": (
        "g,h\nA,1.2\nB,3.4\nC,9.9\nMittelwert,4.83\n", MEAN,
        {"--totals drop": [1.2, 3.4, 9.9], "--totals keep": [1.2, 3.4, 9.9, 4.83]}),
    "a sum of one success": (
        "id,r\n1,1\n2,0\n3,0\nSumme,1\n", "beta-binomial --heads r",
        {"--totals drop": [1, 0, 0], "--totals keep": [1, 0, 0, 1]}),
    "a last operation that is total": (
        "op,r\npartial,1\npartial,0\ntotal,1\n", "beta-binomial --heads r",
        {"--totals drop": [1, 0], "--totals keep": [1, 0, 1]}),
    "a first row of a name and a number": (
        "a,2\nb,3\nc,9\n", "gaussian-mean --data 2",
        {"--header none": [2, 3, 9], "--header 1": [3, 9]}),
    "a girl called Nan": (
        "c\nNan\nBo\n", NAMES, {"--not-missing Nan": ["Nan", "Bo"], "--missing Nan": ["Bo"]}),
    "row numbers or thousands": (
        "h\n1 170\n2 190\n", MEAN, {"--row-names": [170, 190], "--no-row-names": [1170, 2190]}),
    "row names or a trailing tab": (
        "h\tw\n1\t7\t\n2\t9\t\n", MEAN, {"--row-names": [7, 9], "--no-row-names": [1, 2]}),
    "a comma beside decimal points": (
        'a,h\nx,1.5\ny,"1,234"\n', MEAN, {"--decimal point": [1.5, 1234]}),
    "years of two digits": (
        "day,n\n24-01-13,1\n24-01-14,5\n", DAYS,
        {"--dates year-first": [0, 1], "--dates day-first": [0, 365]}),
    "dates with no marks": (
        "day,n\n20240131,1\n20240201,5\n", DAYS,
        {"--dates year-first": [0, 1], "--decimal point": [20240131, 20240201]}),
    "cp1252": ("c\nöst\nväst\n".encode("cp1252"), NAMES, {"--encoding cp1252": ["öst", "väst"]}),
}  # fmt: skip


@pytest.mark.parametrize(("content", "line", "answers"), UNCLEAR.values(), ids=UNCLEAR)
def test_an_unclear_file_is_refused_with_an_option_for_each_answer(read, content, line, answers):
    with pytest.raises(BadInput) as question:
        read(content, line)
    for option, expected in answers.items():
        assert option.removesuffix(" 2024") in str(question.value)
        assert read(content, f"{line} {option}")[line.split()[1][2:]] == expected


def test_every_row_is_accounted_for(read):
    content = CLEAN + "\n# moved\nwest,1,-999.0\nup,,\ndown,3,3\nsite,hours,faults\nTotal,,\n\n"
    assert read(content, f"{RATE} --missing -999 --skip-rows 9")["notes"] == (
        "Read 10 rows of data.csv, and used 3. Left out 1 row of comment (row 6). "
        "Left out 1 row as asked (row 9). Left out 1 row with the header again (row 10). "
        "Left out 1 row of empty cells (row 5). "
        "Left out 3 rows with no value for faults (rows 7, 8, 11)."
    )


def test_a_proved_total_is_reported_and_can_be_kept(read):
    assert "1 row of totals" in read(SAME["totals that add up"], RATE)["notes"]
    assert read(SAME["totals that add up"], f"{RATE} --totals keep")["counts"] == [4, 0, 7, 11]


def test_words_with_no_header(read):
    assert read("H\nT\nH\n", "coin-choice --flips 1 --header none")["flips"] == ["H", "T", "H"]


def test_a_factory_that_takes_gaps_keeps_the_row(read):
    values = read(
        "kind,u,v\na,y,\na,n,y\nb,y,n\n,y,y\n", "naive-bayes --features u,v --labels kind"
    )
    assert values["labels"] == ["a", "a", "b"]
    assert "Column v has 1 missing value" in values["notes"]


def test_a_sheet_can_be_picked(read):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Nothing here"])
    sheet = book.create_sheet("Log")
    for row in [["Report"], [], ["Hours", "faults"], [2.5, 4], [10, 0], [3], [0.25, "7"]]:
        sheet.append(row)
    book.save(file)
    assert FAULTS.items() <= read(file.getvalue(), f"{RATE} --sheet log").items()
    with pytest.raises(BadInput, match="--sheet picks another"):
        read(file.getvalue(), RATE)


@pytest.mark.parametrize(
    ("content", "line", "shown"),
    [
        ("heads\nheads\ntails\nheads\ntails\nheads", "beta-binomial --heads heads", "Beta(5, 4)"),
        ("r\nfail\nfail\nfail\n", "beta-binomial --heads r --success pass", "Beta(2, 5)"),
        ("r\nT\nT\nT\nT\n", "beta-binomial --heads r --success T", "Beta(6, 2)"),
        ("r\nT\nT\nT\nT\n", "beta-binomial --heads r --success H", "Beta(2, 6)"),
        ("r\nTRUE\nFALSE\nTRUE\n", "beta-binomial --heads r", "Beta(4, 3)"),
        ("r\n1.1\n1.10\n1.10\n", "beta-binomial --heads r --success 1.10", "Beta(4, 3)"),
        ("r\n1.0\n2.0\n2.0\n", "beta-binomial --heads r --success 2", "Beta(4, 3)"),
        ("c\n1.1\n1.10\n1.10\n", NAMES, "theta[1.10]"),
        ("h\n12%\n15.5%\n9%\n", f"{MEAN} --sigma 1", "Column h is in percent."),
        ("a,b,l\n1,1,0\n2,1,1\n", "naive-bayes --features a,b --labels l", "P(b = 1 | class) = 1"),
        ("a,l\n01,x\n02,y\n", "naive-bayes --features a --labels l --levels 01,02", "[x, 02]"),
        (
            "day,n\n" + "".join(f"2024-01-0{i},{n}\n" for i, n in enumerate("56471012", 1)),
            CHANGE,
            "change_time is most probably 2024-01-05",
        ),
    ],
)
def test_what_the_command_makes_of_a_file(fit, content, line, shown):
    outcome = fit(content, line)
    assert outcome.status == 0
    assert shown in outcome.out


def test_standard_input(command, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert "Gamma(12, 13.75)" in command(f"fit {RATE} - --rate 1 --method exact").out


@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        ("# a\n\n" + CLEAN.replace(",7", ",seven"), RATE, "row 6, column faults: --counts must be"),
        (CLEAN.replace("2.5", "").replace(",7", ",-7"), RATE, "row 4, column faults: --counts"),
        (CLEAN.replace(",7", ",7.5"), RATE, "row 4, column faults: --counts must be a whole"),
        (CLEAN.replace("10", "#DIV/0!"), RATE, "row 3, column hours"),
        (CLEAN.replace("faults", "errors"), RATE, "Its columns (row 1) are: site, hours, errors."),
        (CLEAN.replace("site", "faults"), RATE, "several columns called 'faults'"),
        (CLEAN.replace("2.5", "2,5"), RATE, "row 2 has 4 cells, but the table has 3"),
        ("faults,hours,\n1,4,\n2,5,5\n", RATE, "row 3 has 3 cells"),
        (CLEAN.replace("south", '"south'), RATE, "row 3: unexpected end of data"),
        (CLEAN, "poisson-rate", "site, hours, faults"),
        ("site,2020\na,3\n", "poisson-rate --counts 2022", "no column '2022'"),
        ("party,vote\nred,yes\nblue,no\n", "beta-binomial --heads yes", "row 1 (party, vote)"),
        ("id,r\n1,T\n2,T\n", "beta-binomial --heads r", "--success T; if tails, give --success H"),
        ("r\nTRUE\nTRUE\n", "beta-binomial --heads r --success yes", "--success must occur"),
        ("day,n\n12/31/68,1\n01/01/69,5\n", CHANGE, "row 2, column day: --times must be"),
        ("h\n2\n1e400\n3\n7\n", MEAN, "row 3, column h: --data must be finite"),
        ("r\npassed\npassed\n", "beta-binomial --heads r --success pass", "--success must occur"),
        ("r\n01\n01\n", "beta-binomial --heads r --success 01", "--success must occur"),
        ("h\n12%\n0.15\n", MEAN, "row 3, column h: '0.15' has no % sign"),
        ("h\n1.5\n2,25\n", MEAN, "row 3, column h: --data must be a number"),
        ("day;n\n31.12;9\n01.01;7\n", f"{CHANGE} --year 2024", "add the year"),
        ("site,hours,faults\n", RATE, "no rows of data"),
        ("", RATE, "is empty"),
        (b"PK is no workbook", RATE, "cannot be read as an .xlsx workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], RATE, "cannot be unpacked"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(fit, content, line, message):
    outcome = fit(content, line)
    assert outcome.status == 2
    assert message in outcome.err


@pytest.mark.parametrize(("limit", "unit"), [("MAX_ROWS", "rows"), ("MAX_BYTES", "bytes")])
def test_limits(fit, monkeypatch, limit, unit):
    monkeypatch.setattr(sheets, limit, 2)
    assert f"more than 2 {unit}" in fit(SAME["gzip"], RATE).err
