"""Folders of files, and the smallest PDF and Word files that their readers accept."""

import io
import zipfile

UNSPACED = {
    "渡轮几点开": "去海岛的渡轮每天中午从三号码头出发。",
    "自行车多少钱": "在港口旁边可以租自行车、每天九欧元。",
    "带狗有什么规定": "狗上火车必须戴嘴套、还要买半价票。",
    "朝食は何時ですか": "ホテルの朝食は七時から九時までです。",
    "ロッカーはどこ": "荷物のロッカーは一番ホームにあります。",
    "ร้านอาหารปิดวันไหน": "ร้านอาหารปิดทุกวันจันทร์",
}
_FONT = (
    "/Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica"
    "/Encoding<</BaseEncoding/WinAnsiEncoding/Differences[1/fi]>>>>>>"
)


def written(folder, files):
    for name, data in files.items():
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


def skill(name, header="description: Use when: asked", body="Do it."):
    return f"---\nname: {name}\n{header}\n---\n\n{body}\n"


def pdf(*pages, notes=""):
    """In a page's text, \\1 is the ligature "fi". `notes` are each page's annotations."""
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for page in pages:
        lines = " ".join(f"({line}) Tj 0 -14 Td" for line in page.splitlines())
        text = f"BT /F1 12 Tf 20 100 Td {lines} ET"
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 200]/Contents {len(objects) + 2} 0 R"
            f"/Annots[{notes}]/Resources<<{_FONT}>>>>",
            f"<</Length {len(text)}>>stream\n{text}\nendstream",
        ]
    body = "".join(f"{n} 0 obj\n{source}\nendobj\n" for n, source in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\nstartxref\n0\n%%EOF".encode()


def paragraph(words, style="Normal"):
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{words}</w:t></w:r></w:p>'


def table(*rows):
    cells = ("".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in row) for row in rows)
    return f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def docx(*parts):
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    document = f'<w:document xmlns:w="{space}"><w:body>{"".join(parts)}</w:body></w:document>'
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", document)
    return file.getvalue()
