"""A journal of each stored format opens, whole. The files in formats/ never change: add one for a new format.

Each holds one run that fanned out, wrote a file and a note, was summarized, answered, and then asked a question.
"""

import gzip
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from support.journals import PostgresJournals
from support.runs import ClusterRuns

from leviath import Answer, Home, Runtime
from leviath.runs.history import History
from leviath.store.database import FORMAT_VERSION

FORMATS = Path(__file__).with_name("formats")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
async def test_a_stored_run_is_read_and_goes_on(runs, tmp_path, version):
    home = Home(tmp_path / "stored", config_override=runs.home.config_file)
    home.root.mkdir()
    shutil.copy(FORMATS / f"{version}.db", home.database)
    async with Runtime(home, environ=runs.env) as runtime:
        await runtime.recover()
        await goes_on(runs, runtime, home)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
async def test_a_clusters_stored_run_is_read_and_goes_on(servers, tmp_path, version):
    runs = ClusterRuns(tmp_path, servers)
    dump = gzip.decompress((FORMATS / f"{version}.sql.gz").read_bytes()).decode()
    PostgresJournals(runs.table["postgres"]).execute(f"{dump} update runs set queue = '{runs.table['queue']}'")
    with runs.model:
        await runs.start()
        try:
            await goes_on(runs, runs.runtime, runs.home)
        finally:
            await runs.stop()


async def goes_on(runs, runtime, home):
    runs.script("Done.")
    [question] = await runtime.questions()
    await runtime.answer(question.id, Answer("No."))
    result = await runtime.wait(question.agent_id)
    assert (result.record.status, result.record.iteration, result.text) == ("complete", 6, "The answer.")
    assert all(text in runs.requests[0].text for text in ("Do it.", "A note.", "A summary.", "Anything else?", "No."))
    with closing(History(home)) as history:
        assert history.blob(result.output.artifacts[0].sha256) == b"beta"
        assert history.result(*result.record.children).text == "Found alpha."
        assert [stage.entered for stage in history.stages(question.agent_id)] == [True, False, True, True]
