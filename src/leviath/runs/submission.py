"""`submit_output`: the checks that an answer must pass. A refused one leaves any earlier answer standing."""

from __future__ import annotations

import time

from msgspec import structs

from leviath.blueprint.settings import Output as OutputSpec
from leviath.errors import LeviathError
from leviath.guard import names
from leviath.runs import artifacts, output_spec
from leviath.runs import events as e
from leviath.runs.live import Run
from leviath.runs.records import Output
from leviath.safe_text import first_bytes
from leviath.tools.run_level import SubmitOutput

MAX_ANSWER_BYTES = 256 * 1024
CALLER_REFUSAL = "[error] Not accepted by the caller:"  # a replay lacks its check, and goes by this mark


async def submit_output(run: Run, index: int, call: SubmitOutput) -> str | None:
    state, spec, content = run.state, run.state.visit.plan.output, call.content
    problem = (
        _emptiness(run, content)
        or output_spec.format_problem(spec.format, content)
        or (output_spec.schema_problem(spec.schema, content) if spec.schema else None)
        or await _validator_problem(run, spec, content)
    )
    if not problem and (check := run.engine.answer_checks.get(state.id)) and (objection := check(content)):
        return f"{CALLER_REFUSAL} {objection}"
    try:
        if problem:
            raise LeviathError(problem)
        files, outcome = await artifacts.settle(run, await artifacts.gather(run, call.artifacts))
    except LeviathError as refusal:
        return f"[error] Not accepted: {refusal}"
    listed = tuple(artifacts.listed(file.part, file.path) for file in files)
    answer = bounded(Output(content, spec.format, state.stage.name, int(time.time()), False, listed))
    run.emit(e.Submitted(answer, tuple(file.part for file in files)))
    cut = f" It was cut to its first {MAX_ANSWER_BYTES} bytes: put anything longer in a file." * answer.truncated
    text = f"The answer is recorded.{cut}{outcome.text} Unless it needs correcting, finish now with a short reply."
    run.emit(e.ToolFinished(index, names.SUBMIT_OUTPUT, text, (), outcome.modified, outcome.written))
    return None


def bounded(output: Output) -> Output:
    if len(output.content.encode()) <= MAX_ANSWER_BYTES:
        return output
    return structs.replace(output, content=first_bytes(output.content, MAX_ANSWER_BYTES), truncated=True)


def _emptiness(run: Run, content: str) -> str | None:
    word = content.strip().lower()
    if not word:
        return "the answer is blank"
    if any(word == name.lower() for name in run.state.plan.stages):
        return "that is the name of a stage. This tool takes the answer itself, and does not choose what comes next"
    return None


async def _validator_problem(run: Run, spec: OutputSpec, content: str) -> str | None:
    if not spec.validator:
        return None
    from leviath.scripts.script import Script
    from leviath.scripts.verdicts import Broken, Complaint, run_validator

    match await run_validator(Script(spec.validator, run.state.plan.sources.scripts[spec.validator]), content):
        case Complaint(text):
            return text
        case Broken(error):
            run.emit(e.ScriptBroke(spec.validator))
            return None if spec.on_validator_error == "accept" else f"the answer's validator failed: {error}"
    return None
