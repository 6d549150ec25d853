def backend_of_current_client():
    return None
