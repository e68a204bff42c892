from aavalid.catalog.loading import load_catalog
from aavalid.commands.demo.shop import build_demo
from aavalid.commands.experiments.checking import check_experiments


def test_one_experiment_has_a_result_that_holds_and_the_other_loses_ids_on_ios(tmp_path):
    demo = build_demo(tmp_path)
    express, search = check_experiments(load_catalog(demo.catalog_path), demo.last).experiments
    assert (express.findings, search.findings) == ([], ["sample_ratio"])
    assert (express.results[0].observed.outcome, express.results[0].observed.holds) == ("lower", True)
    assert "platform ios" in search.problems[0].sentence
