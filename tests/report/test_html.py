"""The page as a reviewer uses it, in headless Chromium and Firefox."""

import re

import pytest

from reconciler import Workspace
from reconciler.cluster.resources import Resources
from reconciler.plan.files.plan import load_plan, save_plan
from reconciler.plan.model import Cause, FieldChange, NodeUse
from reconciler.report.lines import one_line
from reconciler.report.plan.html import plan_html
from reconciler.report.plan.markdown import plan_markdown
from report.plans import HOSTILE, SIZE, action, job_plan, plan_of, plan_saying
from report.reviewer import BROWSERS, PHONE, reviewing
from report.showcase import newer_features, showcase
from support import Project, job, node

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("page")]

CLEAR_OF_THE_TOOLBAR = """one => {
    const top = one.getBoundingClientRect().top;
    return top >= document.querySelector(".toolbar").getBoundingClientRect().bottom - 1 && top < innerHeight;
}"""


@pytest.fixture(scope="module", params=BROWSERS)
def tab(request, tmp_path_factory):
    with reviewing(request.param, tmp_path_factory.mktemp("page")) as reviewer:
        yield reviewer


@pytest.fixture
def reviewer(tab):
    tab.complaints.clear()
    yield tab
    assert tab.complaints == []


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    folder = tmp_path_factory.mktemp("showcase")
    save_plan(showcase(folder), folder / "plan")
    return plan_html(load_plan(folder / "plan"))


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """Among 150 quiet nodes: a drain that is stuck, one that works, an overbooked node, and a large prestart task."""
    project = Project(tmp_path_factory.mktemp("troubled"))
    project.provider = "sim"
    others = [node("idle", count=150), node("tiny", 600, pool="small"), node("x-old", pool="web")]
    nodes = [*others, node("z-db-1", pool="db"), node("z-db-2", pool="db")]
    project.configure(*nodes)
    running = [job("db", 700, count=2, pool="db"), job("web", 200, pool="web")]
    project.declare(*running)
    with Workspace(project.root) as workspace:
        workspace.apply()
    nodes[-1]["foreign"] = {"cpu": 500}
    project.configure(*nodes, node("x-new", pool="web"))
    burst = [job("api", 128, prestart=512, pool="small"), job("report", 400, pool="small")]
    project.declare(*running, *burst, job("agent", 350, type="system", pool="db", priority=20))
    with Workspace(project.root) as workspace:
        return workspace.plan(drain=["z-db-1", "x-old"])


@pytest.fixture(scope="module")
def crowded():
    """34 jobs, each on so many nodes that its lines name only the first two. Eight are evicted from node-7."""
    names = [f"default/a-long-name-of-a-batch-job-{at}" for at in range(33)]
    actions = [action("place", name, f"node-{at}", at) for name in names[8:] for at in range(20, 30)]
    actions += [action("evict", name, f"node-{at}", at, winner=names[9]) for name in names[:8] for at in range(3, 9)]
    actions += [action("place", names[32], "node-2", 2), action("place", names[32], "old-node-2", 3)]
    jobs = [*map(job_plan, names), job_plan("default/waiting", blocked=1, reasons=("no room",))]
    nodes = [f"node-{at}" for at in range(30)] + ["old-node-2"]
    nodes = (NodeUse(name=name, capacity=Resources(4000, 4096), before=Resources(800, 512)) for name in nodes)
    return plan_html(plan_of(jobs, actions, nodes=tuple(nodes)))


def test_risks_lead_and_the_bars_show_the_plan(reviewer, shown):
    page = reviewer.open(shown)

    assert re.match(r"Plan: 3 to place, 1 to stop, .*2 to evict", page.inner_text("h1"))
    assert reviewer.texts(".notice b") == ["Eviction: ", "Deletion: ", "Blocked: "]
    assert reviewer.jobs()[:2] == ["sweep", "legacy"]
    assert page.locator("#jobs div", has_text=re.compile(r"^ +image: .shop/api:1.4")).first.is_visible()
    rows = reviewer.rows()
    assert list(rows)[:2] == ["gpu-1", "app-0"]
    assert rows["gpu-1"]["bars"]["gpu"] == [{"kept": 25, "evict": 50}, {"kept": 25, "add": 75}]
    assert rows["gpu-1"]["totals"][2] == "gpu 3 → 4 of 4"
    assert reviewer.rows("pools")["gpu"]["bars"]["gpu"] == [
        {"kept": pytest.approx(62.5, abs=1), "evict": 25},
        {"kept": pytest.approx(62.5, abs=1), "add": pytest.approx(37.5, abs=1)},
    ]
    for words, found in {"evict": ["gpu-1"], "API app-1": ["app-1"], "gpu": ["gpu-1", "gpu-0"], "none": []}.items():
        reviewer.find(words)
        assert reviewer.nodes() == found


def test_a_filter_by_node_lists_the_jobs_that_act_on_it(reviewer, crowded):
    page = reviewer.open(crowded, PHONE)
    assert "node-7" not in page.text_content("#jobs")

    reviewer.find("node-7")
    assert (page.inner_text("#jobs h2"), reviewer.nodes()) == ("Jobs 8 of 34", ["node-7"])
    assert page.evaluate("scrollY") > 0 and page.locator("#jobs summary").first.evaluate(CLEAR_OF_THE_TOOLBAR)

    reviewer.find("NODE-2")
    assert reviewer.jobs() == ["a-long-name-of-a-batch-job-32"]
    assert reviewer.nodes()[0] == "node-2" and len(reviewer.nodes()) == 12
    reviewer.find("node-1")
    assert reviewer.texts(".none") == ["No job acts on node-1 in this plan."]
    page.check("#only-changed")
    assert reviewer.texts("#nodes .none") == ["The box above hides 11 that neither change nor need attention."]
    reviewer.find("nothing")
    assert reviewer.texts(".none") == [f"No {what} matches “nothing”." for what in ("job", "pool", "node")]


def test_an_exact_name_comes_first(reviewer):
    nodes = tuple(NodeUse(name=name, capacity=SIZE, before=SIZE) for name in ("n-1", "n-10"))
    jobs = [job_plan("default/web"), job_plan("default/web-old", "delete")]
    reviewer.open(plan_html(plan_of(jobs, [action("stop", "default/web-old", "n-10")], nodes=nodes)))
    assert (reviewer.jobs(), reviewer.nodes()) == (["web-old", "web"], ["n-10", "n-1"])
    reviewer.find("web")
    assert reviewer.jobs() == ["web", "web-old"]
    reviewer.find("n-1")
    assert reviewer.nodes() == ["n-1", "n-10"]


def test_after_back_the_filter_still_applies(reviewer, crowded):
    page = reviewer.open(crowded)
    reviewer.find("node-7")
    page.evaluate("onunload = () => {}")  # so that the page is loaded anew, and not merely woken
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("#jobs h2:has-text('8 of 34')")
    assert page.input_value("#filter") == "node-7"


def test_nodes_in_trouble_are_marked_and_come_first(reviewer, troubled):
    page = reviewer.open(plan_html(troubled))
    page.check("#only-changed")
    assert [(name, row["marks"]) for name, row in reviewer.rows().items()] == [
        ("z-db-1", ["stuck: default/db", "as if drained"]),
        ("z-db-2", ["overbooked by cpu 200", "no room for default/agent"]),
        ("x-new", ["move default/web from x-old"]),
        ("x-old", ["move default/web to x-new", "as if drained"]),
        ("tiny", ["place default/api", "place default/report", "release default/api"]),
    ]
    reviewer.find("z-db-2")
    assert reviewer.jobs() == ["agent"]
    reviewer.find("overbooked")
    assert (list(reviewer.rows("pools")), reviewer.nodes()) == (["db"], ["z-db-2"])


def test_the_bars_are_true(reviewer, troubled):
    reviewer.open(plan_html(troubled))
    nodes, pool = reviewer.rows(), reviewer.rows("pools")["db"]

    assert nodes["tiny"]["bars"]["cpu"] == [{}, {"add": 88}, {"release": 64}]  # 528 and 384, of 600
    assert "384 more to start, then released" in reviewer.texts(".parts")
    assert nodes["z-db-2"]["bars"]["cpu"][1] == {"foreign": 42, "kept": 58, "over": 17}
    assert "Overbooked: z-db-2 holds more than it has, by cpu 200." in reviewer.texts(".notice")
    # z-db-1 has 300 free, whatever z-db-2 holds.
    assert pool["marks"][:2] == ["overbooked by cpu 200", "free cpu 300 → 0"]
    assert pool["totals"][0] == "cpu 1,700 of 2,000 → 1,000 of 1,000"
    assert "85% → 100% (1,700 → 1,000 of 2,000 → 1,000), overbooked by 200 |" in plan_markdown(troubled)


def test_canaries_named_resources_and_quotas(reviewer, tmp_path):
    page = reviewer.open(plan_html(newer_features(tmp_path)), PHONE)
    rows = reviewer.rows()

    assert "canary of default/web" in rows["n-0"]["marks"] + rows["n-1"]["marks"]
    assert rows["n-0"]["bars"]["rdma/hca"] == [{}, {"add": 100}]
    assert "rdma/hca" not in rows["m-0"]["bars"]
    assert rows["m-0"]["marks"] == ["move default/spread to m-1", "place default/big"]
    assert reviewer.texts("#quotas .mark")[:5] == [
        "quota 200",
        "may borrow 400",
        "used 400",
        "borrowed 200",
        "waiting 200",
    ]
    assert "Published policy: namespaces.a.quota.cpu: not set → 200" in reviewer.texts(".notice")
    assert "1 field changed, 1 to place, 1 as a canary, must be promoted" in reviewer.texts("summary small")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    reviewer.find("promoted")  # which only the heading says
    assert reviewer.jobs() == ["web"]


def test_on_a_phone(reviewer, crowded):
    page = reviewer.open(crowded, PHONE)

    assert page.locator("[title]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    for section in ("nodes", "pools", "jobs"):
        page.click(f"[href='#{section}']")
        assert page.locator(f"#{section} h2").evaluate(CLEAR_OF_THE_TOOLBAR)

    row = page.locator("#nodes .row").first
    row.get_by_text("2 more").click()
    assert row.locator(".mark").count() == 8
    row.get_by_text("amounts").click()
    assert row.locator(".cell").first.inner_text().split() == (
        "cpu 800 → 0 of 4,000 before 20% evicted 800 after 0%".split()  # noqa: SIM905
    )

    broken_names = """() => {
        const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), lines = [];
        while (texts.nextNode()) for (const name of texts.currentNode.data.matchAll(/[a-z][\\w/]*-[\\w-]+/g)) {
            const range = new Range();
            range.setStart(texts.currentNode, name.index);
            range.setEnd(texts.currentNode, name.index + name[0].length);
            const tops = new Set([...range.getClientRects()].map(one => one.top));
            if (tops.size) lines.push(tops.size);
        }
        return [lines.length > 100, lines.filter(count => count > 1).length];
    }"""
    assert page.evaluate(broken_names) == [True, 0]


def test_of_many_jobs_those_at_risk_are_open_and_the_rest_say_what_they_do(reviewer, crowded):
    page = reviewer.open(crowded)
    assert reviewer.jobs("[open]") == [*(f"a-long-name-of-a-batch-job-{at}" for at in range(8)), "waiting"]
    assert reviewer.texts("summary small")[7:10] == ["6 to evict", "1 blocked", "10 to place"]
    assert "on 10 nodes (node-20, node-21 and 8 more)" not in page.text_content("#jobs")
    page.locator("summary").last.click()
    page.wait_for_selector("text=on 12 nodes (node-2, node-20 and 10 more)")


def test_a_colour_means_the_same_everywhere(reviewer):
    verbs = {"place": "placed", "stop": "stopped", "evict": "evicted", "release": "released", "move": "moved"}
    actions = [action(verb, f"default/{verb}", target="x") for verb in verbs if verb != "move"]
    actions += [action("stop", "default/move"), action("place", "default/move", "b", cause=Cause.DRAINING)]
    nodes = (NodeUse(name="a", capacity=Resources(999, 999), before=Resources(400, 256), after=SIZE),)
    page = reviewer.open(plan_html(plan_of([job_plan(f"default/{verb}") for verb in verbs], actions, nodes=nodes)))

    def colour(locator):
        return locator.first.evaluate("one => getComputedStyle(one).getPropertyValue('--tone')")

    legend = {
        verb: colour(page.locator(".legend li", has_text=re.compile(f"^{word}")).locator("i"))
        for verb, word in verbs.items()
    }
    assert len(set(legend.values())) == len(verbs)
    for verb, expected in legend.items():
        assert colour(page.locator("details div", has_text=f" {verb} main")) == expected
        assert colour(page.locator("#nodes .mark", has_text=f"{verb} default")) == expected


def test_all_text_has_a_contrast_of_4_5(reviewer, shown, troubled):
    least = """() => {
        const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
        function luminance(layers) {
            for (canvas.fillStyle of layers) canvas.fillRect(0, 0, 1, 1);
            const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data]
                .map(part => part / 255).map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
            return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
        }
        const behind = one => one ? [...behind(one.parentElement), getComputedStyle(one).backgroundColor] : [];
        const layers = [...document.querySelectorAll("body :not(script, noscript)")]
            .filter(one => [...one.childNodes].some(child => child.data?.trim()))
            .map(one => [...behind(one), getComputedStyle(one).color].join(";"));
        return Math.min(...[...new Set(layers)].map(one => one.split(";"))
            .map(layers => luminance(layers) / luminance(layers.slice(0, -1)))
            .map(ratio => Math.max(ratio, 1 / ratio)));
    }"""
    page = reviewer.page
    can_switch = page.context.browser.browser_type.name == "chromium"
    for text in (shown, plan_html(troubled)):
        reviewer.open(text)
        for scheme in ("dark", "light") if can_switch else ("dark",):
            if can_switch:
                page.emulate_media(color_scheme=scheme)
            assert page.evaluate(f"matchMedia('(prefers-color-scheme: {scheme})').matches")
            assert 4.5 <= page.evaluate(least) < 7


def test_by_keyboard_alone(reviewer, crowded):
    page = reviewer.open(crowded, PHONE)
    focus = page.locator(":focus")

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press("Tab", "Enter")  # the evictions that were left out
    assert len(reviewer.texts(".evict .notice")) == 8 and focus.text_content() == reviewer.texts(".notice")[3]
    press("Tab", *"node-7", "Tab", "Enter", "Tab", "Enter")  # the filter, the link to the jobs, and the first of those
    assert (len(reviewer.jobs()), len(reviewer.jobs("[open]"))) == (8, 7)
    assert focus.evaluate("one => getComputedStyle(one).outlineStyle") == "solid"
    press("Shift+Tab", "Enter", "Tab", "Space")  # the link to the nodes, and the box
    assert page.is_checked("#only-changed")
    press("Tab", "Enter", "Tab", "Space")
    assert (len(reviewer.texts("#nodes .parts")), len(reviewer.texts("#nodes .mark"))) == (4, 8)
    assert focus.text_content() == "hide 2 more" and focus.evaluate(CLEAR_OF_THE_TOOLBAR)


def test_the_toolbar_covers_no_part_of_what_the_keyboard_reaches(reviewer, crowded):
    page = reviewer.open(crowded, PHONE)
    earlier, later = page.locator("summary").all()[12:14]
    later.focus()
    earlier.evaluate("one => { one.scrollIntoView(); scrollBy(0, 10); }")
    page.keyboard.press("Shift+Tab")
    assert earlier.evaluate("one => one === document.activeElement") and earlier.evaluate(CLEAR_OF_THE_TOOLBAR)


def test_five_thousand_nodes_are_drawn_a_page_at_a_time(reviewer):
    nodes = [NodeUse(name=f"n-{at}", capacity=Resources(1000, 1024), after=SIZE) for at in range(5000)]
    actions = [action("place", f"default/job-{at % 500}", f"n-{at}", at) for at in range(5000)]
    actions.append(action("evict", "default/job-0", "n-4321", winner="default/job-1"))
    diff = (FieldChange("data", None, "a-line\n" * 5000),)
    jobs = [job_plan(f"default/job-{at}", diff=diff * (at == 1)) for at in range(500)]
    page = reviewer.open(plan_html(plan_of(jobs, actions, nodes=tuple(nodes))))

    assert reviewer.nodes()[:4] == ["n-4321", "n-0", "n-1", "n-2"]
    assert page.locator("*").count() < 6000
    page.click("#nodes .more")
    assert len(set(reviewer.nodes())) == 200
    reviewer.find("n-4999")
    assert (reviewer.nodes(), reviewer.jobs()) == (["n-4999"], ["job-499"])
    assert page.locator("main .more").count() == 0


def test_users_text_stays_text(reviewer):
    def tags(page):
        return page.locator(":not(.word)").evaluate_all("all => all.map(one => one.tagName)")

    plain = tags(reviewer.open(plan_html(plan_saying("plain"))))
    for text in (" ".join(HOSTILE), " ".join(reversed(HOSTILE)), "__proto__"):
        page = reviewer.open(plan_html(plan_saying(text)))
        assert tags(page) == plain
        assert reviewer.nodes() == reviewer.texts(".workspace") == [one_line(text)]
        assert one_line(f"  # {text}") in reviewer.texts("#jobs .faint")


def test_a_cluster_without_nodes(reviewer):
    reviewer.open(plan_html(plan_of([])))
    assert reviewer.texts(".none") == [
        "This plan changes no job.",
        "This plan knows no pools.",
        "This plan knows no nodes.",
    ]
