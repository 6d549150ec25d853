from .kinds import store_kind as store_kind
