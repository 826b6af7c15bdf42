import gzip

import numpy as np
import pandas as pd
import pytest

import mubench as mb

SAMPLES = [f"P-{number}" for number in range(1, 7)]
RNA = pd.DataFrame(np.arange(18).reshape(6, 3) * 300.25 - 2, SAMPLES, ["TP53", "MYC", "NA"]).rename_axis("id")
PROTEIN = pd.DataFrame(np.arange(12.0).reshape(6, 2), SAMPLES, ["a", "b"])
CLINICAL = pd.DataFrame(
    {"months": [1.5, 20, 3, 4, np.nan, 6], "stage": ["I", "None"] * 3}, pd.Index(SAMPLES, name="id")
)


@pytest.fixture
def read(tmp_path):
    PROTEIN.to_csv(tmp_path / "protein.csv")

    def run(rna=None, clinical=None, **options):
        for name, text in {"rna": RNA.to_csv() if rna is None else rna, "clinical": clinical or ""}.items():
            (tmp_path / f"{name}.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        files = [tmp_path / "protein.csv", tmp_path / "rna.txt"]
        return mb.io.read_tables(files, clinical and tmp_path / "clinical.txt", **options)

    return run


def forms(table):
    plain = table.to_csv()
    return {
        "plain": plain,
        "tabs, BOM and CRLF": "\ufeff" + table.to_csv(sep="\t", lineterminator="\r\n"),
        "semicolons": table.to_csv(sep=";", decimal=","),
        "quoted commas": table.to_csv(decimal=","),
        "title": "Study 7, exported today\n\n" + plain,
        "comments": "#Name,Months,Stage\n#a,b,c\n" + plain,
        "empty rows and a note": plain.replace("\n", "\n,,\n\n") + "Source: our lab\n",
        "margin": "".join(f",{line},\n" for line in plain.splitlines()),
        "columns": table.T.to_csv(),
        "reversed": table[::-1].to_csv(),
        "names last": table.reset_index().iloc[:, ::-1].to_csv(index=False),
        "repeated": pd.concat([table, table[:2]]).reset_index().to_csv(),
        "pasted twice": plain + plain,
        "R": table.T.rename(columns=lambda name: name.replace("-", ".")).to_csv(sep="\t", index_label=False),
        "spaces": plain.replace(",", " , "),
    }


@pytest.mark.parametrize("form", forms(RNA))
def test_every_form_gives_the_same_cohort(read, form):
    mdata = read(forms(RNA)[form], forms(CLINICAL)[form])
    assert list(mdata.obs_names) == list(mdata["rna"].obs_names) == SAMPLES
    assert set(mdata["rna"].var_names) == set(RNA)
    np.testing.assert_array_equal(mdata["rna"].to_df()[RNA.columns], RNA)
    assert set(mdata.obs) == {"months", "stage"}
    np.testing.assert_array_equal(mdata.obs["months"], CLINICAL["months"])
    assert list(mdata.obs["stage"]) == list(CLINICAL["stage"])


def test_workbooks_compression_and_encodings(read, tmp_path):
    with pd.ExcelWriter(book := tmp_path / "book.xlsx") as writer:
        RNA.T.to_excel(writer, sheet_name="RNA", startrow=3, startcol=1)
        writer.sheets["RNA"]["A1"] = "Table S1"
        CLINICAL.to_excel(writer, sheet_name="Clinic")
    (tmp_path / "p.csv.gz").write_bytes(gzip.compress(PROTEIN.to_csv().encode()))
    mdata = mb.io.read_tables([f"{book}#RNA", tmp_path / "p.csv.gz"], f"{book}#Clinic")
    np.testing.assert_array_equal(mdata["RNA"].X, RNA)
    assert list(mdata.mod) == ["RNA", "p"] and mdata.obs["months"].iloc[0] == 1.5
    with pytest.raises(ValueError, match="'RNA', 'Clinic'. Name one"):
        mb.io.read_clinical(book)
    windows = CLINICAL.assign(stage="früh").to_csv().encode("cp1252")
    with pytest.raises(ValueError, match="encoding="):
        read(clinical=windows)
    assert read(clinical=windows, encoding="cp1252").obs["stage"].iloc[0] == "früh"


def test_descriptions_thousands_and_missing_values(read):
    rows = RNA.T.map("{:,.2f}".format)
    rows.insert(0, "symbol", ["x", "y", "z"])
    rows.insert(1, "Entrez_Gene_Id", [7157, 4609, 1])
    rows.iloc[0, 2] = "n/a"
    rna = read(rows.to_csv())["rna"]
    assert list(rna.var["symbol"]) == ["x", "y", "z"] and list(rna.obs_names) == SAMPLES
    assert np.isnan(rna.X[0, 0]) and rna.X[5, 2] == RNA.iloc[5, 2]


def test_the_log_names_who_is_missing(read, caplog):
    mdata = read(RNA[1:].to_csv(), CLINICAL.rename({"P-6": "Q"}).to_csv())
    assert (mdata.n_obs, mdata["rna"].n_obs) == (6, 5)
    assert "lack 'rna': 'P-1'" in caplog.text and "dropped: 'Q'" in caplog.text and "txt: 'P-6'" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (pd.concat([RNA, RNA[:1] + 1]).to_csv(), "several rows for 'P-1'"),
        (pd.concat([RNA, RNA[:1] + 1]).T.to_csv(), "several rows for 'P-1'"),
        (RNA.to_csv().replace("298.25", "<LOD"), "'<LOD'.*line 2 under 'MYC'"),
        (RNA.to_csv(sep=";").replace("298.25", "298,25"), "mixes"),
        ("id;x;y\nP-1;1.234;5\nP-2;2.500;6\n", "thousands"),
        (RNA.to_csv().replace("298.25", "298,25"), "Line 2.*5 cells"),
        (RNA.rename(index=lambda name: "Q" + name).to_csv(), "no sample in common"),
        (PROTEIN.to_csv(), "samples_in"),
        (RNA.to_csv(index=False), "no names"),
        ("", "no table"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_options_settle_the_doubts(read):
    assert read("id;x;y\nP-1;1.234;5\nP-2;2.500;6\n", decimal=",")["rna"].X[:, 0].tolist() == [1234, 2500]
    assert read(PROTEIN.to_csv(), samples_in="rows").n_obs == read(PROTEIN.to_csv(), CLINICAL.to_csv()).n_obs == 6
    with pytest.raises(ValueError, match="'P-1'.*'months'"):
        read(clinical=pd.concat([CLINICAL, CLINICAL[:1].assign(months=9)]).to_csv())
