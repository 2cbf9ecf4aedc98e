"""Controllers that Pilothouse itself runs: Python reconcilers and Ansible playbooks."""
