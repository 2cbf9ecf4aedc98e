from dashboard.management.standalone import Command as Command
