"""`lev rm` and `lev prune`, from the command line."""

from support.lev import stage
from support.model import calls


def test_a_run_is_deleted_only_when_the_whole_command_is_sound(lev):
    lev.wait(run := lev.spawn("Done."))
    assert lev.json("prune", "--older-than", "0s", "--dry-run")["would_delete"] == [run]
    assert "is not an age" in lev.refusal("prune", "--older-than", "-1")
    assert "there is no run 'typo'" in lev.refusal("rm", run, "typo")
    assert lev.json("rm", run) == {"deleted": [run]} and "there is no run" in lev.refusal("replay", run)


def test_a_live_run_is_left_unless_forced_and_the_others_go(lev):
    lev.agent(stage(tools=["ask_user_text"]))
    lev.wait(over := lev.spawn("Done."))
    live = lev.spawn(calls("ask_user_text", prompt="Why?"))
    lev.question()
    done = lev("rm", live, over, over, code=1)
    assert done.stdout == f"deleted {over}\n" and f"run {live} has not finished" in done.stderr
    lev("daemon", "stop")
    assert lev.json("rm", "--force", live) == {"deleted": [live]}
