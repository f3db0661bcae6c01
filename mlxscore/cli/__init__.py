"""The command line. Commands import what they need when they run, so that help is instant."""

import logging
from typing import Any

import click

from mlxscore.cli import checkpoints, first_steps, results, scoring, studies
from mlxscore.cli.common import refuse_repeats
from mlxscore.errors import MlxscoreError

HELP = {"-h", "--help"}


class Commands(click.Group):
    """Shows what a user can mend as one message, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MlxscoreError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(
                f"{cause}. Mend that and repeat the command; finished work is kept."
            ) from error
        except KeyboardInterrupt:
            click.echo("\nInterrupted. The same command resumes the work.", err=True)
            ctx.exit(130)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            lenient = click.Context(
                command, ctx, resilient_parsing=True, ignore_unknown_options=True
            )
            *_, given = command.make_parser(lenient).parse_args(list(rest))
            single = (p for p in given if isinstance(p, click.Option) and not p.multiple)
            refuse_repeats(p.opts[-1] for p in single if p.secondary_opts or not p.is_flag)
        return name, command, rest

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order that a user meets them


class Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


@click.group(
    cls=Commands,
    commands=[
        first_steps.demo,
        *scoring.COMMANDS,
        *results.COMMANDS,
        *checkpoints.COMMANDS,
        *studies.COMMANDS,
        first_steps.doctor,
    ],
    context_settings={"help_option_names": sorted(HELP), "show_default": True},
)
@click.version_option(package_name="mlxscore")
def main() -> None:
    """Exact, fast log-likelihood scoring on MLX, under every option order.

    \b
    Example:
      mlxscore demo
    """
    log = logging.getLogger("mlxscore")
    log.handlers = [Notes()]
    log.setLevel(logging.INFO)
