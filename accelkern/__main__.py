from .tracking.commands.cli import app

app(prog_name="accelkern")
