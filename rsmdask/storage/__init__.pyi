from .kinds import store_kind as store_kind
from .location import Location as Location
