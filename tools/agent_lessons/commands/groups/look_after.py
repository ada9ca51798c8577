"""The commands for the course's services and data."""

from argparse import Namespace

from agent_lessons.commands.groups.group import Group, settings


def add_to(group: Group) -> None:
    group.add(
        "doctor", "check the settings, the model, Phoenix, the database and the disk", _doctor
    )
    group.add("up", "start Phoenix and the local model, and wait for them", _services)
    group.add("status", "say what is running", _services)
    group.add("down", "stop what the course started", _services)

    reset = group.add(
        "reset", "remove the course's conversations, memories, log and traces", _reset
    )
    reset.add_argument("--lesson", metavar="NN|FILE", help="only this lesson's, or your own file's")
    whose = reset.add_mutually_exclusive_group()
    whose.add_argument("--user", metavar="NAME", help="only this user's")
    whose.add_argument(
        "--everyone", action="store_true", help="every user's, on shared servers too"
    )
    reset.add_argument("--yes", action="store_true", help="do not ask")


def _doctor(_: Namespace) -> int:
    from agent_lessons.commands.doctor.command import doctor

    return doctor()


def _services(asked: Namespace) -> int:
    from agent_lessons.commands.background_services import down, status, up

    return {"up": up, "status": status, "down": down}[asked.command](settings())


def _reset(asked: Namespace) -> int:
    from agent_lessons.commands.reset import reset

    return reset(settings(), asked.lesson, asked.user, asked.everyone, asked.yes)
