import pytest

from examples.tpch.story import run_story


@pytest.mark.timeout(600)
def test_the_tpch_example_runs_to_its_end(new_server, shared_spark, tmp_path, capsys):
    run_story(new_server(), shared_spark, tmp_path, scale_factor=0.01)
    assert "Spark: Q1 and Q6 after the restart" in capsys.readouterr().out
