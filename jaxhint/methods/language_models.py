"""H and R as prerequisites."""

from jaxhint.core.member import Member
from jaxhint.language.fitting import ClassifierFit, DecoderFit
from jaxhint.language.models import Classifier, Decoder
from jaxhint.methods.method import Prerequisite
from jaxhint.settings import Settings


def _classifier_source(member: Member) -> Member | str:
    data, config = member.settings.data, member.settings.classifier
    return config.model or Member(
        "R", 0, Settings(data=data, classifier=config, steps=config.updates)
    )


def _decoder_source(member: Member) -> Member | str | None:
    data, config = member.settings.data, member.settings.decoder
    if member.settings.ssi.hints == "published":
        return None
    return config.model or Member("H", 0, Settings(data=data, decoder=config, steps=config.updates))


CLASSIFIER = Prerequisite(Classifier, _classifier_source, lambda runs, _: ClassifierFit(*runs))
DECODER = Prerequisite(Decoder, _decoder_source, lambda runs, _: DecoderFit(*runs))
