from pathlib import Path

import pytest

from rsmdask import InputError
from rsmdask.runtime.settings import read_settings

SLURM = 'kind = "slurm"\nmemory = "1GB"\n'


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "c.toml").write_text(text)
        return read_settings(str(tmp_path / "c.toml"))

    return read


@pytest.mark.parametrize("file", sorted((Path(__file__).parents[2] / "cluster").glob("*.toml")))
def test_the_shipped_files_are_valid_also_as_windows_saves_them(file, tmp_path):
    saved = tmp_path / "saved.toml"
    saved.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read_settings(str(saved)) == read_settings(str(file))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kind: slurm", "as TOML"),
        ("jobs = 3", "needs a line kind"),
        ('kind = "slurm"', "needs the key memory"),
        ('kind = "slurm"\nqueue = "a"', "unknown key queue"),
        ('kind = "slurm"\njobs = "4"', "must be a whole number"),
        ('kind = "slurm"\ncores = 0', "must be from 1"),
        ('kind = "slurm"\nmemory = "lots"', 'must look like "4GB"'),
        ('kind = "slurm"\nwalltime = "1\\ntouch x"', 'must look like "01:00:00"'),
        ('kind = "local"\nmemory = "4000"', 'must look like "4GB"'),
        ('kind = "local"\nwait = "soon"', 'must look like "10m"'),
        ('kind = "ssh"\nhosts = []', "must name a host"),
        (SLURM + 'detach = true\nhost = "login"', "Leave host out"),
        (SLURM + 'detach_options = ["--time=9"]', "need detach = true"),
        (SLURM + 'detach = true\ndetach_options = ["--wait"]', "gives sbatch --wait"),
        (SLURM + 'prologue = ["#SBATCH --array=1-3"]', "Move it to sbatch_options"),
    ],
)
def test_a_bad_cluster_file_names_its_fault(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "options",
    [
        *(["--array=1-3"], ["--arr", "1-3"], ["-a1-3"], ["-Ha", "1-3"], ["--wait"], ["-W"]),
        *(["--test-only"], ["--quiet"], ["--wrap=true"], ["--hold", ":", "-n2"]),
        *(["job.sh"], ["--qos=a", "job.sh"]),
    ],
)
def test_sbatch_options_whose_jobs_cannot_be_followed_are_refused(read, options):
    with pytest.raises(InputError, match="could not follow"):
        read(f"{SLURM}sbatch_options = {options}")


def test_other_sbatch_options_pass(read):
    options = ["--wait-all-nodes=1", "--qos", "array", "-Aalpha", "-pa", "-H", "-M", "other"]
    assert read(f"{SLURM}sbatch_options = {options}").sbatch_options == options


@pytest.mark.parametrize(
    ("memory", "megabytes"),
    [
        *(("4000", 4000), ('"4000"', 4000), ('"4000M"', 4000), ('"4g"', 4096), ('"4GB"', 4096)),
        *(('"1.5 GiB"', 1536), ('"1T"', 2**20), ('"2048K"', 2), ("0", 0), ('"auto"', None)),
    ],
)
def test_a_jobs_memory_is_read_as_slurm_reads_it(read, memory, megabytes):
    assert read(f'kind = "slurm"\nmemory = {memory}').megabytes == megabytes
