import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

from carrylens.claims import CLAIMS
from carrylens.claims.finding import find
from carrylens.reporting.page import write_report
from carrylens.studies.explored import read_explored
from carrylens.studies.stored_plan import read_plan
from carrylens.studies.stored_results import read_groups


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.source = path.read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def values(self, *names):
        return [attrs[name] for _, attrs in self.tags for name in names if name in attrs]


def test_the_page_fetches_nothing_and_its_links_lead_somewhere(tiny_study):
    page = Page(tiny_study.report)
    links = page.values("href", "src", "xlink:href") + re.findall(r"url\((.*?)\)", page.source)
    assert {link for link in links if not link.startswith("data:")} <= {
        f"#{id}" for id in page.values("id")
    }
    assert "#verdicts" in links
    assert not {tag for tag, _ in page.tags} & {"iframe", "object"}
    assert "@import" not in page.source


def test_every_finding_comes_before_the_charts(tiny_study):
    page = Page(tiny_study.report)
    tags = page.tags[: [tag for tag, _ in page.tags].index("figure")]
    shown = {attrs["id"]: attrs["class"] for tag, attrs in tags if tag == "article"}
    assert shown == {finding.id: finding.verdict for finding in tiny_study.findings}
    assert all(finding.sentence in page.text for finding in tiny_study.findings)


def test_settings_that_are_0_or_false_are_shown(tiny_study):
    text = Page(tiny_study.report).text
    assert "train_size=0 " in text
    assert "layer_norm=False " in text


def test_each_chart_is_saved_as_svg_too(tiny_study):
    page, files = Page(tiny_study.report), list((tiny_study.path / "figures").iterdir())
    assert len(files) == page.values("class").count("scroll chart") > 0
    assert all(ElementTree.parse(file).getroot().tag.endswith("svg") for file in files)


def test_a_name_that_holds_html_stays_text(tiny_study, tmp_path):
    name = '../"></script><blink x="1">a & b</blink>'
    (group,), _ = read_groups(tiny_study.path, read_plan(tiny_study.path))
    groups = [replace(group, name=name, runs=(replace(group.runs[0], name=name),))]
    path = tmp_path / "study" / "report.html"
    explored = read_explored(tiny_study.path) | {"run": name}
    write_report(path, [find(claim, groups) for claim in CLAIMS], groups, [name], (), explored)
    page = Page(path)
    assert name in page.text
    assert "blink" not in {tag for tag, _ in page.tags}
    assert {file.parent.name for file in tmp_path.rglob("*.svg")} == {"figures"}
