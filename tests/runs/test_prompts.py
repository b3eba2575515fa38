"""What whole runs send, where that depends on the model."""

import pytest
from support.model import calls, fails
from support.runs import models, region, stage, table

from leviath.runs import events as e

READ = calls("read_file", path="big.txt")


def two_stages(runs, model):
    (runs.work / "big.txt").write_text("word " * 4000)
    runs.agent(*(stage(name, ["read_file"], model=models(model)) for name in "ab"))


@pytest.mark.parametrize(("model", "bases"), [("claude-opus-5", 1), ("claude-sonnet-5", 2)])
async def test_a_model_that_takes_system_turns_keeps_its_prompt_across_stages(runs, model, bases):
    two_stages(runs, model)
    await runs.run(READ, "Next.", READ, "Done.")
    assert runs.stages_asked() == list("aabb") and len(runs.events(e.Rebased)) == bases
    assert (runs.requests[2].body["messages"][-1]["role"] == "system") == (bases == 1)


@pytest.mark.parametrize(("beta", "bases"), [("inline-tools-2026-09-15", 1), ("another", 2)])
async def test_with_the_beta_a_stages_tools_change_at_the_tail_too(runs, beta, bases):
    runs.configure(providers=f'anthropic_headers = {{ anthropic-beta = "{beta}" }}')
    (runs.work / "big.txt").write_text("word " * 4000)
    tools = {"a": ["read_file", "glob"], "b": ["read_file", "list_dir"]}
    runs.agent(*(stage(name, tools[name], model=models("claude-opus-5")) for name in tools))
    await runs.run(READ, "Next.", calls("glob", pattern="*"), "Done.")
    assert len(runs.events(e.Rebased)) == bases and runs.results()[-1].startswith("[unavailable]")
    if bases == 1:
        _, removal, addition = runs.requests[2].body["messages"][-1]["content"]
        assert (removal["tool"]["name"], addition["tool"]["definition"]["name"]) == ("glob", "list_dir")
        assert runs.requests[3].tools == runs.requests[0].tools


async def test_a_refused_system_turn_is_sent_again_as_a_base(runs):
    two_stages(runs, "claude-opus-5")
    await runs.run(READ, "Next.", fails(400), "Done.")
    assert "<b>" in runs.requests[-1].system and "<a>" not in runs.requests[-1].text


async def test_a_message_that_arrives_before_the_reply_goes_ahead_of_the_system_turn(runs):
    two_stages(runs, "claude-opus-5")
    run = await runs.spawn(READ, "Next.", fails(402))
    await runs.wait("paused")
    runs.script("Done.")
    await runs.runtime.message(run, "Meanwhile.")
    await runs.runtime.resume(run)
    await runs.wait()
    *_, message, instructions = runs.requests[-1].body["messages"]
    assert "Meanwhile." in str(message) and instructions["role"] == "system"


async def test_a_region_too_large_for_the_summarizer_goes_to_the_stages_model(runs):
    edge = {"transform": "custom", "transform_config": {"compact": ["book"]}}
    book = region("book", max_tokens=300_000, seed={"literal": "word " * 200_000})
    summarizer = table("compaction", provider="anthropic", model="claude-haiku-4-5")
    runs.agent(
        summarizer, book, region("spare", "temporary", budget="50%"), stage("a", transitions={"b": edge}), stage("b")
    )
    await runs.run("Next.", "In short.", "Done.")
    assert runs.text("book") == "In short." and "haiku" not in str([seen.body["model"] for seen in runs.requests])


async def test_a_stable_region_that_keeps_changing_is_logged_once(runs):
    runs.agent(region("rules", volatility="stable"), stage(tools=["context_append"]))
    await runs.run(*(calls("context_append", region="rules", content=f"Rule {n}.") for n in range(4)), "Done.")
    assert runs.warnings().count("'rules' is declared stable") == 1
