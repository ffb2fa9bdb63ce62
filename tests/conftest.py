import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def mnist():
    import pipelines  # not at the top, so that typeguard's plugin sees it being imported

    return pipelines.load_data()


@pytest.fixture(scope="session")
def small(mnist, tmp_path_factory):
    """A file of 300 training and 100 test digits."""
    path, train, test = tmp_path_factory.mktemp("data") / "small.npz", mnist.train[:300], mnist.test[:100]
    np.savez(path, x_train=train.images, y_train=train.labels, x_test=test.images, y_test=test.labels)
    return path


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A real run: the fast recipe on all of MNIST."""
    import pipelines

    return pipelines.train(recipe="fast", out=tmp_path_factory.mktemp("runs") / "fast", quiet=True)


@pytest.fixture
def command(capsys):
    """Runs the command line in this process: (status, stdout, stderr)."""
    from pipelines.cli import main

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
