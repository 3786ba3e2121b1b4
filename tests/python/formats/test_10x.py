import gzip
import io
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from tensors import assert_holds, left_out, random_dense, texts_of

CELLS = random_dense((4, 5), "i8", density=0.6)
BARCODES = ["AAAC-1", "AAAG-1", "AAAT-1", "AACA-1"]
NAMES = ["CD3", "APP", "CD19", "TP53", "APP"]
IDS = [f"ENSG{number}" for number in range(5)]
TYPES = ["Antibody Capture", "Gene Expression"] * 2 + ["Gene Expression"]
GENES = [1, 3, 4]


def write_folder(folder, version=3, prefix="", cells=CELLS, barcodes=BARCODES, newline="\n"):
    folder.mkdir(parents=True, exist_ok=True)
    matrix = io.BytesIO()
    scipy.io.mmwrite(matrix, sp.coo_array(cells.T))
    features = zip(*[IDS, NAMES, TYPES][:version], strict=True)
    files = {
        "matrix.mtx": matrix.getvalue(),
        "features.tsv" if version == 3 else "genes.tsv": newline.join(map("\t".join, features)),
        "barcodes.tsv": newline.join(barcodes) + newline * 2,
    }
    for name, text in files.items():
        content = text.encode() if isinstance(text, str) else text
        if version == 3:
            (folder / f"{prefix}{name}.gz").write_bytes(gzip.compress(content))
        else:
            (folder / f"{prefix}{name}").write_bytes(content)
    return folder


def write_h5(path, version=3, groups=("matrix",)):
    matrix = sp.csc_array(CELLS.T)
    arrays = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    texts = {"barcodes": BARCODES, "gene_names": NAMES, "genes": IDS}
    if version == 3:
        features = {"name": NAMES, "id": IDS, "feature_type": TYPES, "genome": list("hhmmm")}
        texts = {"barcodes": BARCODES} | {f"features/{key}": v for key, v in features.items()}
    arrays |= {"shape": matrix.shape} | {key: np.array(v, "S") for key, v in texts.items()}
    with h5py.File(path, "w") as file:
        for factor, group in enumerate(groups, 1):
            for key, array in (arrays | {"data": matrix.data * factor}).items():
                file.create_dataset(f"{group}/{key}", data=array, compression="gzip")
    return path


WRITERS = {
    "folder v2": lambda path: write_folder(path, 2, newline="\r\n"),
    "folder v3": lambda path: write_folder(path, 3, "GSM1_"),
    "h5 v2": lambda path: write_h5(path, 2, ["hg19"]),
    "h5 v3": write_h5,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_cells_are_samples_and_names_are_kept(convert, tmp_path, kind):
    data = convert(WRITERS[kind](tmp_path / "cells"))
    assert convert.summary.format == "10x"
    assert_holds(data, CELLS)
    assert data["x"].column_names == NAMES
    assert texts_of(data["sample_name"]) == BARCODES
    assert "feature ids" in left_out(convert)
    assert ("which type" in left_out(convert)) == ("v3" in kind)


@pytest.mark.parametrize("kind", WRITERS)
def test_feature_type(convert, refused, tmp_path, kind):
    source = WRITERS[kind](tmp_path / "cells")
    kept = GENES if "v3" in kind else range(5)
    data = convert(source, feature_type="Gene Expression")
    assert_holds(data, CELLS[:, kept])
    assert data["x"].column_names == [NAMES[column] for column in kept]
    assert ("Antibody Capture" in left_out(convert)) == ("v3" in kind)
    refused(source, "'Peaks'", "'Gene Expression'", feature_type="Peaks")


@pytest.mark.parametrize("kind", ["folder v3", "h5 v3"])
def test_transpose(convert, tmp_path, kind):
    data = convert(WRITERS[kind](tmp_path / "cells"), transpose=True)
    assert_holds(data, CELLS.T)
    assert (data["x"].column_names, texts_of(data["sample_name"])) == (BARCODES, NAMES)


def test_folders_stack(convert, tmp_path):
    folders = [write_folder(tmp_path / "a"), write_folder(tmp_path / "b", cells=2 * CELLS)]
    data = convert(folders)
    assert_holds(data, np.concatenate([CELLS, 2 * CELLS]))
    assert texts_of(data["sample_name"]) == BARCODES * 2


def test_choosing_among_matrices(convert, refused, tmp_path):
    for genome, factor in [("hg19", 1), ("mm10", 2)]:
        write_folder(tmp_path / "genomes" / genome, 2, cells=factor * CELLS)
        write_folder(tmp_path / "prefixes", 3, f"{genome}_", cells=factor * CELLS)
    write_h5(tmp_path / "groups", 2, ["hg19", "mm10"])
    for source in (tmp_path / "genomes", tmp_path / "prefixes", tmp_path / "groups"):
        assert_holds(convert(source, matrix="mm10"), 2 * CELLS)
        refused(source, "several", "hg19", "--matrix")
        refused(source, "'dm6'", matrix="dm6")
    assert_holds(convert(tmp_path / "prefixes/hg19_matrix.mtx.gz", format="10x"), CELLS)
    assert_holds(convert(write_h5(tmp_path / "v3"), matrix="m"), CELLS[:, 2:])


def test_peaks_are_named_by_their_place(convert, tmp_path):
    folder = write_folder(tmp_path / "atac", 2)
    (folder / "genes.tsv").unlink()
    (folder / "peaks.bed").write_text("".join(f"chr1\t{n}\t{n + 9}\n" for n in range(5)))
    assert convert(folder)["x"].column_names[1] == "chr1:1-10"


def test_folders_whose_files_disagree(refused, tmp_path):
    folder = tmp_path / "cells"
    refused(write_folder(folder, 2, barcodes=BARCODES[:3]), "3 barcodes", "4 columns")
    refused(write_folder(folder, 2, barcodes=BARCODES * 2), "8 barcodes", "4 columns")
    refused(write_folder(folder, 2, cells=CELLS[:, :4]), "5 features", "4 rows")
    write_folder(folder, 2)
    with (folder / "matrix.mtx").open("a") as matrix:
        matrix.write("1 1 1\n")
    refused(folder, "matrix.mtx")
    (folder / "barcodes.tsv").unlink()
    refused(folder, "no barcodes.tsv")


def test_h5_whose_arrays_disagree(refused, tmp_path):
    path = write_h5(tmp_path / "cells.h5")
    with h5py.File(path, "a") as file:
        del file["matrix/barcodes"]
        file["matrix/barcodes"] = np.array(BARCODES[:3], "S")
    refused(path, "/matrix/barcodes", "3 items", "4 cells")


def test_lists_as_people_save_them_again(convert, refused, tmp_path):
    rows = list(zip(IDS, NAMES, TYPES, strict=True))
    variants = {
        "genes.tsv": [
            ["SYMBOL\tENSEMBL\tCHR", *(f"{name}\t{id}\t1" for id, name, _ in rows)],
            ['"V1"\t"V2"', *(f'"{i + 1}"\t"{row[0]}"\t"{row[1]}"' for i, row in enumerate(rows))],
            ['"' + "\t".join(row) + '"' for row in rows],
        ],
        "barcodes.tsv": [
            ["Barcode\tbatch", *(f"{each}\t1" for each in BARCODES)],
            ["x", *BARCODES],
            ['"x"', *(f'"{i + 1}" "{each}"' for i, each in enumerate(BARCODES))],
            ['"","x"', *(f'"{i + 1}","{each}"' for i, each in enumerate(BARCODES))],
        ],
    }
    for name, lists in variants.items():
        for lines in lists:
            (write_folder(tmp_path / "cells", 2) / name).write_text("\n".join(lines))
            data = convert(tmp_path / "cells")
            assert_holds(data, CELLS)
            assert (data["x"].column_names, texts_of(data["sample_name"])) == (NAMES, BARCODES)
    (tmp_path / "cells/barcodes.tsv").write_text("\n".join(["ACGT-1", *BARCODES]))
    refused(tmp_path / "cells", "barcodes.tsv", f"lists {len(BARCODES) + 1} barcodes")


def test_samples_may_share_a_list_of_features(convert, refused, tmp_path):
    folder = write_folder(tmp_path / "series", 3, "GSM1_")
    write_folder(folder, 3, "GSM2_", 2 * CELLS)
    (folder / "GSM2_features.tsv.gz").unlink()
    refused(folder, "GSM2_features.tsv", matrix="GSM2")
    (folder / "GSM1_features.tsv.gz").rename(folder / "GSE1_features.tsv.gz")
    assert_holds(convert(folder, matrix="GSM2"), 2 * CELLS)


@pytest.mark.parametrize("name", ["count_matrix.mtx", "DGE.mtx"])
def test_parse_biosciences_has_cells_as_rows(convert, tmp_path, name):
    (folder := tmp_path / "DGE_filtered").mkdir()
    scipy.io.mmwrite(folder / name, sp.coo_array(CELLS))
    genes = [f"{id},{name},hg38" for id, name in zip(IDS, NAMES, strict=True)]
    (folder / "all_genes.csv").write_text("\n".join(["gene_id,gene_name,genome", *genes]))
    (folder / "cell_metadata.csv").write_text("\n".join(["bc_wells", *BARCODES]))
    data = convert(folder)
    assert_holds(data, CELLS)
    assert (data["x"].column_names, texts_of(data["sample_name"])) == (NAMES, BARCODES)


def test_the_matrix_alone_names_the_files_beside_it(convert, tmp_path):
    matrix = write_folder(tmp_path / "cells") / "matrix.mtx.gz"
    assert_holds(convert(matrix), CELLS.T)
    assert "--from 10x" in left_out(convert)
    assert_holds(convert(matrix, format="10x"), CELLS)


def test_an_archive_has_to_be_unpacked(refused, tmp_path):
    archive = shutil.make_archive(tmp_path / "cells", "gztar", write_folder(tmp_path / "cells"))
    refused(Path(archive), "tar archive", "unpack")


def test_h5_without_names(convert, tmp_path):
    path = write_h5(tmp_path / "cells")
    for gone, names in [("features/name", IDS), ("features", None), ("barcodes", None)]:
        with h5py.File(path, "a") as file:
            del file["matrix"][gone]
        data = convert(path)
        assert_holds(data, CELLS)
        assert data["x"].column_names == names


def test_keep_gives_the_features_of_an_h5_file_as_column_data(convert, refused, tmp_path):
    source = write_h5(tmp_path / "cells.h5")
    data = convert(source, keep="all", feature_type="Gene Expression")
    assert {name: items.tolist() for name, items in data["x"].column_data.items()} == {
        "gene_ids": [IDS[gene] for gene in GENES],
        "feature_types": ["Gene Expression"] * 3,
        "genome": list("hmm"),
    }
    assert list(convert(source, keep="id")["x"].column_data) == ["gene_ids"]
    assert "'feature_types', 'genome' (see --keep)" in left_out(convert)
    refused(source, "no 'raw' to keep", "'gene_ids'", keep="raw")
    old = convert(write_h5(tmp_path / "old.h5", 2, ["hg19"]), keep="all")
    assert (old["x"].column_data["gene_ids"].tolist(), left_out(convert)) == (IDS, "")
