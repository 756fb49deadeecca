"""H and R as prerequisites, and the hints that they can take."""

from jaxhint.core.environments import atari_game
from jaxhint.core.member import Member
from jaxhint.data.corpus import described_actions
from jaxhint.data.pairs import with_movement
from jaxhint.errors import InputError
from jaxhint.language import pretrained
from jaxhint.language.fitting import ClassifierFit, DecoderFit, classifier_vocabulary
from jaxhint.language.models import Classifier, Decoder
from jaxhint.methods.method import Prerequisite
from jaxhint.places import located
from jaxhint.settings import Settings


def _classifier_source(member: Member) -> Member | str:
    data, config = member.settings.data, member.settings.classifier
    complete = config.parse(config.model_dump())  # however it was given, it gets one name
    return config.model or Member(
        "R", 0, Settings(data=data, classifier=complete, steps=config.updates)
    )


def _decoder_source(member: Member) -> Member | str | None:
    data, config = member.settings.data, member.settings.decoder
    if member.settings.ssi.hints == "published":
        return None
    return config.model or Member("H", 0, Settings(data=data, decoder=config, steps=config.updates))


CLASSIFIER = Prerequisite(Classifier, _classifier_source, lambda runs, _: ClassifierFit(*runs))
DECODER = Prerequisite(Decoder, _decoder_source, lambda runs, _: DecoderFit(*runs))


def check_has_hint(member: Member) -> None:
    if not atari_game(member):
        raise InputError(
            f"method {member.method!r} reads hints about an Atari joystick, and {member.game} has"
            " none; for BabyAI's missions, use the preset `babyai`"
        )
    if member.hint is None:
        raise InputError(
            f"method {member.method!r} needs `tasks` with hints, or sentences as `hints`"
        )


def place_of(member: Member) -> str:
    """Where its hint was written, for an error."""
    return f"task {member.task.name!r}" if member.task else "hints"


def check_r_can_read(member: Member) -> None:
    config, hint = member.settings.classifier, member.given_hint
    if config.text_encoder == "minilm":
        pretrained.check_installed()
    if hint and config.model:
        classifier = Classifier.load(config.model)
        with located(place_of(member)):
            classifier.check_readable(hint)
    elif hint:
        training, held_out = described_actions(member.settings.data)
        with_movement(training), with_movement(held_out)
        about = config.model_dump() | {
            "vocabulary": classifier_vocabulary(training, config.actions).words
        }
        with located(place_of(member)):
            Classifier({}, about).check_readable(hint)
