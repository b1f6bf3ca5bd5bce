"""Documents as passages, the sample of them, and quotes in them."""

import io
import random
import zipfile
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pypdfium2 import PdfDocument

from evalstack.core import limits
from evalstack.core.errors import InvalidInput
from evalstack.datasets.corpus.passages import Passage, read_corpus
from evalstack.tasks.generation.quotes import find_quote, passages_holding
from evalstack.tasks.generation.sampling import PassageIndex, evenly_over_documents

PDF = b"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 300 300]/Contents 4 0 R
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length 83>> stream
BT /F 12 Tf 20 200 Td (Helmets have a war-) Tj 0 -14 Td (ranty of two years.) Tj ET
endstream endobj
trailer <</Root 1 0 R>>"""
HTML = """<html><head><meta charset="windows-1252"><title>Rückgabe</title><style>p {color: red}</style></head><body>
<nav>Home</nav><h2>Fristen</h2><p>Sie haben <b>30</b>
   Tage.<br>Danach nicht.</p>Ende<!-- draft --><script>track()</script><p hidden>Alt</p>
<table><tr><th>Teil</th><th>Preis</th></tr><tr><td>Helm</td><td>40&nbsp;€</td></tr></table></body></html>"""


def word_file():
    def paragraph(text):
        return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"

    tracked = (
        "<w:p><w:del><w:r><w:delText>Never.</w:delText></w:r></w:del><w:ins><w:r><w:t>Always.</w:t></w:r></w:ins></w:p>"
    )
    table = f"<w:tbl><w:tr><w:tc>{paragraph('Bell')}</w:tc><w:tc>{paragraph('5')}</w:tc></w:tr></w:tbl>"
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        body = f"<w:body>{paragraph('Bells ring.')}{tracked}{table}</w:body>"
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{space}">{body}</w:document>')
    return file.getvalue()


def scan(after=None):
    Image.new("RGB", (20, 20)).save(file := io.BytesIO(), "PDF")
    if after:
        (both := PdfDocument(after)).import_pages(PdfDocument(file.getvalue()))
        both.save(file := io.BytesIO())
    return file.getvalue()


def test_every_format_is_read_and_what_is_not_is_named(ws):
    files = {
        "a.MD": "\ufeff---\r\ntitle: Sizes\r\n---\r\nFrames come in *five* sizes.\r\n".encode(),
        "b.txt": "車架保固五年。".encode(),
        "c.html": HTML.encode("cp1252"),
        "d.pdf": scan(after=PDF),
        "e.docx": word_file(),
        "scan.pdf": scan(),
        "cut.pdf": PDF[:30],
        "cut.docx": b"PK",
        "latin.txt": "Größe".encode("latin-1"),
        "old.doc": b"x",
        ".git/notes.md": b"Hidden.",
        "~$e.docx": b"A lock.",
    }
    for name, content in files.items():
        ws.write(f"docs/{name}", content)
    corpus = read_corpus(ws.folder / "docs")
    assert {passage.id: (passage.title, passage.text) for passage in corpus.passages} == {
        "a.MD": ("Sizes", "Frames come in *five* sizes."),
        "b.txt": ("b", "車架保固五年。"),
        "c.html": (
            "Rückgabe",
            "## Fristen\n\nSie haben 30 Tage.\nDanach nicht.\nEnde\n\n| Teil | Preis\n| Helm | 40 €",
        ),
        "d.pdf": ("d", "Helmets have a warranty of two years."),
        "e.docx": ("e", "Bells ring.\n\nAlways.\n\n| Bell | 5"),
    }
    named = {problem.where.removeprefix("docs/"): str(problem) for problem in corpus.unread}
    causes = {"scan.pdf": "OCR", "d.pdf": "no text: 2.", "cut.pdf": "damaged", "cut.docx": "damaged"}
    causes |= {"latin.txt": "UTF-8", "old.doc": "not read"}
    assert named.keys() == causes.keys() and all(cause in named[name] for name, cause in causes.items())


@pytest.mark.parametrize("unit", ["word ", "語", "# Title\n\nA line.\n\n"])
def test_a_long_document_is_divided_whole(ws, unit):
    text = unit * (120_000 // len(unit))
    passages = [passage.text for passage in read_corpus(ws.write("a.md", text.encode())).passages]
    assert "".join("".join(passages).split()) == "".join(text.split()) and max(map(len, passages)) <= 1500


def test_limits_and_a_folder_without_text_are_refused(ws, monkeypatch):
    ws.write("scans/a.pdf", scan())
    with pytest.raises(InvalidInput, match=r"(?s)scans/a.pdf: It holds no text.*no text here"):
        read_corpus(ws.folder / "scans")
    ws.write("docs/a.md", "word " * 100)
    for limit, message in [
        ("CORPUS_CHARACTERS", "characters"),
        ("DOCUMENT_TEXT_BYTES", "larger"),
        ("CORPUS_FILES", "files"),
    ]:
        monkeypatch.setattr(limits, limit, 0)
        with pytest.raises(InvalidInput, match=message):
            read_corpus(ws.folder / "docs")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Chunk ID;Text;Source\n007;Bells ring.;a.md\n\n8;Tyres roll.;b.md\n", [("007", "a.md"), ("8", "b.md")]),
        ("id,content\n1,Bells ring.\n", [("1", "chunks.csv")]),
        ("id,text\n1,Bells ring.\n1,Tyres roll.\n", "chunks.csv:3: The id `1` is used again"),
        ("name,text\na,Bells ring.\n", "no column `id`"),
    ],
)
def test_chunks_keep_their_ids(ws, content, expected):
    file = ws.write("chunks.csv", content)
    if isinstance(expected, str):
        with pytest.raises(InvalidInput, match=expected):
            read_corpus(file)
    else:
        assert [(passage.id, passage.source) for passage in read_corpus(file).passages] == expected


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(0, 99), st.integers(1, 50))
def test_any_sample_is_even_over_documents(sizes, seed, taken):
    passages = [Passage(f"{d}", f"{d}", "", f"{d} {n}") for d, size in enumerate(sizes) for n in range(size)]
    order = evenly_over_documents(passages, seed)
    assert sorted(order) == sorted(passages) and order == evenly_over_documents(passages[::-1], seed)
    drawn = Counter(int(passage.source) for passage in order[:taken])
    assert all(drawn[d] == size or drawn[d] >= max(drawn.values()) - 1 for d, size in enumerate(sizes))


def test_the_nearest_passages_share_rare_words_in_any_script():
    texts = ["The bell is loud.", "車架保固五年。", "The frame is light.", "The frame is made of steel."]
    index = PassageIndex([Passage(text, text, "", text) for text in texts])
    assert [index.nearest(asked, 1)[0].text for asked in ("Is the bell red?", "保固多久", "???")] == [
        *texts[:2],
        texts[0],
    ]
    assert index.partners(index.passages[2])[0].text == texts[3]


def test_related_passages_are_found_among_many_that_share_the_common_words():
    texts = ["the bell of the shop rings", *(f"the shop of number{n}" for n in range(2500)), "a brass bell"]
    index = PassageIndex([Passage(text, text, "", text) for text in texts])
    assert [each.text for each in index.partners(index.passages[0])[:3]] == [texts[-1], *texts[1:3]]


@pytest.mark.parametrize(
    ("quote", "passage", "found"),
    [
        ("it lasts 5 years", "Yes. It lasts\n**5 years**. Then no.", "It lasts\n**5 years**."),
        ("Don't use --fresh.", "Don’t use `--fresh`!", "Don’t use `--fresh`!"),
        ("See the guide first", "See [the guide](a.md) first.", "See [the guide](a.md) first."),
        ("file size", "The ﬁle size", "ﬁle size"),
        ("保固五年", "車架保固五年。", "保固五年。"),
        ("5 years", "15 years, or 2.5 years", None),
        ("It costs 4", "It costs 4.50", None),
        ("It is 35 mm", "It is 3.5 mm", None),
        ("It is 5 degrees", "It is -5 degrees", None),
        ("It is covered", "It is not covered", None),
        ("...", "Wait...", None),
    ],
)
def test_a_quote_is_the_sources_own_words(quote, passage, found):
    assert find_quote(quote, passage) == found


def test_a_long_quote_is_found_at_any_place_in_any_passage():
    text = "".join(random.Random(0).choices("ab 語", k=200))
    passages = [Passage(str(start), "book", "", text[start : start + 90]) for start in range(0, 200, 7)]
    quotes = [text[start : start + length] for start in range(100) for length in (40, 41, 75)]
    expected = {quote: [passage for passage in passages if quote in passage.text] for quote in quotes}
    assert passages_holding([*quotes, text[:39], text[:50] + "?"], passages) == expected


@given(st.lists(st.text("aß5.é*`-語 ", min_size=1, max_size=5), min_size=1, max_size=8), st.data())
def test_whatever_is_copied_is_found_and_stands_in_the_passage(words, data):
    start = data.draw(st.integers(0, len(words) - 1))
    quote, passage = " ".join(words[start : start + 3]), " ".join(words)
    found = find_quote(quote, passage)
    assert found in passage if any(map(str.isalnum, quote)) else found is None


def test_a_page_of_tags_that_never_end_is_refused_before_it_is_parsed(tmp_path):
    (page := tmp_path / "page.html").write_text("<p>Bells ring.</p>" + "<a " * 100_000)
    with pytest.raises(InvalidInput, match="follow its last"):
        read_corpus(page)
