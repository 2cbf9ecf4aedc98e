from dashboard.management.standalone import StandaloneCommand


class Command(StandaloneCommand):
    name = "conflicts"
