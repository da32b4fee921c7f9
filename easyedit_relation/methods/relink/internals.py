"""Relink's constants. They are the same for every model, and sizes are relative to the model's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RelinkInternals:
    # The mean number of examples of each kind that a step draws for a claim.
    as_written: float = 0.25
    reworded: float = 1.0
    bystanders: float = 0.7
    asides: float = 0.8
    open_questions: float = 0.4
    own_texts: float = 0.2

    # The chances that an example is a question, follows a passage, and so on.
    question: float = 0.3
    question_in_chat: float = 0.6
    after_passage: float = 0.4
    after_mention: float = 0.25
    reply_begun: float = 0.3
    variation: float = 0.2

    tag_lr: float = 0.1
    link_lr: float = 0.2
    shared_lr: float = 0.05
    #: What it costs that a gate would be wrong, beside the cross-entropy and the KL divergence.
    gate_weight: float = 3.0
    #: A banned token's probability is to fall by so many nats.
    ban: float = 10.0
    #: The first guess at what a gate writes against it, as a share of the hidden state's size.
    ban_size: float = 0.4

    #: The detectors get so many fresh examples for each one that training had. A few subjects get
    #: as many as `fewest_subjects` would, or one's links would come on for another.
    detector_share: float = 0.75
    fewest_subjects: int = 8
    ridge: float = 20.0
    gate_ridge: float = 50.0
    #: A closer fit would keep a link from wordings that it has not seen.
    link_ridge: float = 300.0
    #: A neuron comes on at the first score, and is fully on at the second. For a link, they are
    #: shares of the score of a typical wording.
    tag_scores: tuple[float, float] = (0.4, 0.7)
    gate_scores: tuple[float, float] = (0.38, 0.5)
    link_scores: tuple[float, float] = (0.33, 0.6)
    #: The root mean square of a gate's code, as a share of the hidden state's.
    code_size: float = 0.4
    #: Without its gate's code, a link's score is lower by so much.
    veto: float = 2.0


INTERNALS = RelinkInternals()
