from .clusters import expected_slots as expected_slots
from .forking import start_fork_server as start_fork_server
from .on_demand import on_cluster as on_cluster
from .progress import clock as clock
from .progress import show_progress as show_progress
from .settings import Local as Local
from .settings import choose_settings as choose_settings
