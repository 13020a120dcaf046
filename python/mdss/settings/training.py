"""Training the recurrence model."""

from mdss.settings.base import Section, setting


class TrainingSettings(Section):
    dropout: float = setting(
        0.7, "paper", "Share of the RNN's inputs and outputs dropped in training", ge=0, lt=1
    )
    learning_rate: float = setting(0.005, "paper", "Step size of the optimiser", gt=0, le=1)
    regional_features: bool = setting(
        True, "paper", "Append the regional features to the RNN's output"
    )
    folds: int = setting(5, "mdss", "Cross-validation folds, one network each", ge=2, le=20)
    max_epochs: int = setting(20, "mdss", "Most epochs that a fold trains for", ge=1, le=1000)
    patience_epochs: int = setting(
        5, "mdss", "A fold stops after this many epochs without improvement", ge=1
    )
    sequences_per_patient: int = setting(
        32, "mdss", "Most sequences that an epoch draws from one patient", ge=1, le=1000
    )
    batch_size: int = setting(8, "mdss", "Sequences in one step of the optimiser", ge=2, le=256)
    stain_jitter: float = setting(
        0.3, "mdss", "How far augmentation varies the stain; 0 is off", ge=0, le=1
    )
    min_tissue_mm2: float = setting(
        0.2, "mdss", "A patient whose patches cover less than this gets no call", ge=0
    )
    seed: int = setting(0, "mdss", "Seed of the folds, the weights and the augmentation", ge=0)
