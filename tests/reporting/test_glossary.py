"""Every word that a page can show is a term of its glossary, or is listed as plain English."""

import ast
import re
from pathlib import Path
from xml.etree import ElementTree

import carrylens
from carrylens.reporting.glossary import glossary, linked

SOURCE = Path(carrylens.__file__).parent
PLAIN = set((Path(__file__).parent / "plain_words.txt").read_text("utf-8").split())
ENDINGS = ("", "s", "es", "d", "ed", "ing", "ly", "r", "er", "st", "est")
# These hold no words for the reader.
WORDLESS = ("svg", "drawing", "chart_data", "narrow", "style", "glossary")


def sentences_in(file):
    """A template's text; or a module's strings of several words, but for docstrings and queries."""
    source = file.read_text("utf-8")
    if file.suffix == ".jinja":
        return re.sub(
            r"(?s)<[^>]*>", " ", re.sub(r"(?s)\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", " ", source)
        )
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    values = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
    return " ".join(
        v
        for v in values
        if isinstance(v, str) and " " in v and not re.search("[=<>] |[][]|datum", v)
    )


def text_of_page(of_order_study):
    files = [*SOURCE.glob("claims/**/*.py"), *SOURCE.glob("reporting/**/*.py")]
    files += SOURCE.glob("reporting/*.jinja")
    files = [file for file in files if not file.name.startswith(WORDLESS)]
    own = [f for f in files if "order_study" in f.parts or f.name == "order.html.jinja"]
    of_both = ("base", "cards", "figures", "finding", "notes")
    shared = [f for f in files if f.name.split(".")[0] in of_both]
    chosen = own + shared if of_order_study else [file for file in files if file not in own]
    terms = [*glossary(of_order_study), *glossary(of_order_study, with_signs=not of_order_study)]
    return " ".join([*map(sentences_in, chosen), *(term.meaning for term in terms)])


def undefined(text, of_order_study):
    terms = glossary(of_order_study, with_signs=not of_order_study)
    spans = [use.span() for term in terms for use in term.forms.finditer(text)]
    covered = {at for start, end in spans for at in range(start, end)}
    words = {w[0].lower() for w in re.finditer(r"[A-Za-z]\w+", text) if w.start() not in covered}
    return sorted(w for w in words if not any(w.removesuffix(end) in PLAIN for end in ENDINGS))


def test_every_word_is_in_the_glossary_or_plain(two_recipes):
    """A word that fails is a term, for `glossary.toml`, or else belongs in `plain_words.txt`."""
    charts = [ElementTree.parse(file).getroot() for file in two_recipes.folder.rglob("*.svg")]
    labels = " ".join(text for chart in charts for text in chart.itertext())
    assert undefined(f"{text_of_page(False)} {labels.replace(two_recipes.name, '')}", False) == []
    assert undefined(text_of_page(True), True) == []


def test_a_term_that_is_not_defined_is_noticed():
    assert undefined("The logits of a softmax, for the winner.", False) == ["softmax", "winner"]


def test_a_sentence_links_to_each_term_once_and_stays_text():
    html = linked("<b> A near miss, a near miss & a seed.", glossary(False))
    link = '<a class="term" tabindex="-1" href="#term-near-miss">near miss</a>'
    assert html == f"&lt;b&gt; A {link}, a near miss &amp; a seed."
