"""Why a wrapped model lacks what it lacks, in the words of `wrap`."""

from carrylens.model.config import OutsideConfig
from carrylens.model.offers import Offer


class WrappedConfig(OutsideConfig):
    def why_not(self, offer: Offer) -> str:
        if offer is Offer.WEIGHTS:
            return "this needs weights in carrylens's own form, and a wrapped model has none"
        if offer is Offer.LOGITS:
            return "a wrapped function cannot be shown another answer's digits"
        if Offer.LOGITS not in self.offers:
            return "a wrapped function gives answers alone, and this looks inside a model"
        return "this looks inside a model, and wrap was given no sites"

    def why_no_site(self, site: str) -> str:
        return f"this needs {site}, which wrap was not given"
