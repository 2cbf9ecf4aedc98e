"""One Django permission per action, the same for pages, the API and the admin."""

READ = "controllers_app.view_controller"
READ_LOGS = "controllers_app.view_logs"
PAUSE = "controllers_app.pause_controller"
RESUME = "controllers_app.resume_controller"
FORGET = "controllers_app.forget_controller"
ACKNOWLEDGE = "controllers_app.acknowledge_finding"
RECONCILE = "controllers_app.reconcile_controller"
