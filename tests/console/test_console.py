"""The web console, as a person uses it."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.lev import stage, until
from support.model import Answer, Gate, calls, fails, says

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script> [click](javascript:alert(3)) ![](/ui/icon.svg)"
TOOLS = ["write_file", "submit_output", "ask_user_text", "ask_user_choice", "ask_user_confirm", "edit_document"]
WRITE = calls("write_file", path="notes.txt", content="new\n")
SPLITTING = (
    stage("split", extra='mode = "fan_out"\nworker_stage = "part"\nmerge_stage = "merge"')
    + stage("part", extra="allow_as_worker = true\ntransitions = {}")
    + stage("merge")
)


@pytest.fixture(autouse=True)
def agent(ui):
    ui.model.script.clear()
    ui.model.requests.clear()
    ui.agent(stage(tools=TOOLS))
    (ui.work / "notes.txt").write_text("old\n")


def open_run(page, run, tab=""):
    page.goto(f"{page.url.partition('#')[0]}#/runs/{run}/{tab}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name).click()


def status(page):
    return expect(page.locator(".facts .pill"))


def test_a_run_is_started_approved_watched_and_forked(page, ui):
    ui.agent(stage("write", TOOLS) + stage("report", TOOLS, "transitions = {}") + stage("spare"))
    half, rest = fails(200, type="overloaded_error"), Gate()
    ui.model.script += [WRITE, half, says("Written.", hold=rest), calls("submit_output", content="**Ok**"), "Bye."]
    follow(page, "New run")
    page.get_by_label("Agent").first.select_option("probe")
    expect(page.get_by_label("Working directory")).to_have_value(str(ui.work))
    page.get_by_label("Task").fill("Renew the notes.")
    press(page, "Start")

    expect(page.locator(".diff .removed span")).to_have_text("-old")
    expect(page.locator(".diff .added span")).to_have_text("+new")
    assert (ui.work / "notes.txt").read_text() == "old\n"
    press(page, "Allow once")
    expect(page.locator(".arriving")).to_contain_text("Half")  # of the reply that was cut off
    rest.release()
    status(page).to_have_text("Complete")
    assert (ui.work / "notes.txt").read_text() == "new\n"
    expect(page.locator(".line.reply .prose")).to_have_text(["Written.", "Bye."])
    expect(page.locator(".graph .entered .name")).to_have_text(["write", "report"])
    expect(page.locator(".graph .taken")).to_have_count(1)

    follow(page, "result")
    expect(page.locator(".prose strong")).to_have_text("Ok")
    follow(page, "cost")
    expect(page.locator("tbody tr")).to_have_text([re.compile(r"1write.*first.*\$0\.\d+")])
    follow(page, "context")
    page.get_by_role("slider").fill("2")
    page.locator(".region summary", has_text="conversation").click()
    expect(page.locator(".region[open]")).to_contain_text("notes.txt")
    expect(page.locator(".region[open]")).not_to_contain_text("Written.")

    ui.model.script += ["Another way.", "Bye again."]
    press(page, "Fork from here")
    page.get_by_label("Message").fill("Try another way.")
    press(page, "Start the fork")
    expect(page.get_by_role("link", name="Source of this fork")).to_be_visible()
    expect(page.locator(".line.reply .prose")).to_have_text(["Another way.", "Bye again."])
    assert "Try another way." in ui.model.requests[-2].text


def test_hostile_text_stays_text(page, ui):
    alerts = []
    page.on("dialog", lambda dialog: (alerts.append(dialog.message), dialog.dismiss()))
    (ui.work / "a.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"><script>alert(4)</script></svg>')
    write = Answer(text=HOSTILE, calls=[("write_file", {"path": "a.html", "content": f"{HOSTILE}\u202e"})])
    run = ui.spawn(write, calls("submit_output", content=HOSTILE, artifacts=["a.html", "a.svg"]), "Bye.", task=HOSTILE)

    def shows_as_text(*selectors):
        for selector in selectors:
            expect(page.locator(selector).first).to_contain_text(HOSTILE)
        assert page.locator(":is(main, aside) :is(img, script, iframe, [href^=javascript])").count() == 0

    open_run(page, run)
    shows_as_text("h1", ".row[aria-selected=true]", ".line.reply", ".diff")
    expect(page.locator(".diff")).to_contain_text("\\u{202e}")
    press(page, "Allow once")
    status(page).to_have_text("Complete")
    follow(page, "context")
    page.locator(".region summary", has_text="task").click()
    shows_as_text(".region[open]")
    follow(page, "result")
    expect(page.locator(".artifact pre")).to_have_count(2)
    shows_as_text(".prose", ".artifact pre")
    with page.expect_download() as download:
        press(page, "Download a.svg")
    assert Path(download.value.path()).read_text() == (ui.work / "a.svg").read_text()
    assert alerts == []


@pytest.mark.parametrize(
    ("call", "typed", "key", "told"),
    [
        (WRITE, "Not that file.", "Enter", "refused this write_file call. Their feedback: Not that file."),
        (calls("ask_user_text", prompt="Name?"), "Ada", "Control+Enter", "Ada"),
        (calls("edit_document", content="Draft"), "Final", "Control+Enter", "Final"),
        (calls("ask_user_choice", prompt="Which?", options=["Red", "Blue"]), None, "Blue", "User chose: Blue"),
        (calls("ask_user_confirm", prompt="Sure?"), None, "No", "User answered: No"),
    ],
)
def test_the_inbox_takes_each_kind_of_answer(page, ui, call, typed, key, told):
    run = ui.spawn(call, "Bye.")
    follow(page, "Inbox")
    expect(page).to_have_title("(1) Leviath")
    if typed:
        page.locator(".question").get_by_role("textbox").fill(typed)
        page.keyboard.press(key)
    else:
        press(page, key)
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    ui.wait(run)
    assert told in ui.model.requests[-1].results[0]


def test_a_run_is_sent_a_message_paused_cancelled_and_resumed(page, ui):
    first = Gate()
    run = ui.spawn(Answer(calls=[("submit_output", {"content": "Ok"})], hold=first), "Bye.")
    until(lambda: ui.model.requests, "the first request")
    open_run(page, run)
    page.get_by_label("Message this run").fill("Be brief.")
    press(page, "Send")
    expect(page.get_by_role("log")).to_contain_text("Be brief.")
    press(page, "Pause")
    status(page).to_have_text("Paused")
    first.release()
    expect(page.locator(".line.call")).to_be_visible()
    press(page, "Cancel")
    press(page, "Cancel the run")
    status(page).to_have_text("Cancelled")
    press(page, "Resume")
    status(page).to_have_text("Complete")
    assert "Be brief." in ui.model.requests[-1].text


def test_a_run_that_waits_on_workers_is_paused_and_resumed(page, ui):
    ui.agent(SPLITTING)
    worker = Gate()
    open_run(page, ui.spawn(calls("fan_out", items=[{"id": "a", "context": {}}]), says("Part.", hold=worker), "Whole."))
    status(page).to_have_text("Waiting on children")
    press(page, "Pause")
    status(page).to_have_text("Paused")
    press(page, "Resume")
    worker.release()
    status(page).to_have_text("Complete")


def test_a_run_at_its_spend_cap_is_given_a_higher_one(page, ui):
    open_run(page, ui.spawn("Bye.", flags=["--max-cost", "0.0000001"]))
    expect(page.locator(".notice")).to_contain_text("spend cap")
    press(page, "Resume")
    page.get_by_label("New cap, USD").fill("1")
    page.keyboard.press("Enter")
    status(page).to_have_text("Complete")


def test_a_refusal_is_shown_and_the_form_keeps_its_text(page, ui):
    follow(page, "New run")
    page.get_by_label("Agent").first.select_option("probe")
    page.get_by_label("Task").fill("Do it.")
    page.get_by_label("Working directory").fill(str(ui.work / "absent"))
    press(page, "Start")
    expect(page.get_by_role("alert")).to_contain_text("absent")
    expect(page.get_by_label("Task")).to_have_value("Do it.")


def test_the_tree_is_filtered_and_walked_by_keyboard(page, ui):
    ui.agent(SPLITTING)
    ui.wait(ui.spawn(calls("fan_out", items=[{"id": "needle", "context": {}}]), "Part.", "Whole.", task="Split it."))
    page.get_by_label("Filter runs").fill("needle")
    rows, tree = page.get_by_role("treeitem"), page.get_by_role("tree")
    expect(rows).to_have_count(2)
    for key in ("Home", "ArrowLeft"):
        tree.press(key)
    expect(rows).to_have_text([re.compile("Split it")])
    for key in ("ArrowRight", "ArrowDown", "Enter"):
        tree.press(key)
    expect(page.locator("h1")).to_contain_text("needle")


def test_no_view_is_wider_than_a_phone(page, ui):
    page.set_viewport_size({"width": 360, "height": 740})
    run = ui.spawn(says("word" * 200), task="long" * 100)
    ui.wait(run)
    for tab, loaded in {"transcript": ".reply", "context": ".region", "cost": "tbody", "result": ".prose"}.items():
        open_run(page, run, tab)
        expect(page.locator(loaded).first).to_be_visible()
        assert page.locator("main").evaluate("main => main.scrollWidth") <= 360, tab


def test_the_token_is_in_no_url_and_no_log(page, ui):
    address, _, token = ui.link.partition("#token=")
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.on("websocket", lambda socket: urls.append(socket.url))
    page.reload()
    until(lambda: page.title() and any("/api/questions" in url for url in urls), "the console to load")
    assert any(url.startswith("ws:") for url in urls)
    assert all(address.removeprefix("http").removesuffix("ui/") in url for url in urls)
    logs = [log.read_text() for log in ui.home.root.glob("*.log")]
    assert not any(token in text for text in (page.url, *urls, *logs))


def test_a_wrong_token_leads_to_signing_in(page, ui):
    address, _, token = ui.link.partition("#token=")
    page.goto(f"{address}#token=wrong")
    expect(page.get_by_text("The server refused this tab's token.")).to_be_visible()
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")
    expect(page.get_by_text(re.compile(r"\d+ live of"))).to_be_visible()
