"""What each release saved still resumes, and the examples of release 1 still run."""

from first_examples import KerasExamples
from saved_work import check_case, each_case


@each_case(needs="keras")
def test_saved_work_resumes(case, tmp_path):
    check_case(case, tmp_path)


class TestFirstExamples(KerasExamples):
    pass
