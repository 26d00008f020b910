"""Slow tests whose code a quicker one runs too. `make test ARGS=--thorough` includes them."""

import re

_CASES = {
    # The saved page runs the same scripts on the same answers.
    "test_the_cliff_of_one_unit": "served",
    "test_the_lesson_draws_all_six_cells": "served",
    "test_convolution_with_every_control": "served",
    "test_the_field_calculator": "served",
    # Another job has the same graph, or the same views.
    "test_every_job_exports": "classify-text-several|regress-text|classify-recording|.*-strokes",
    "test_every_view_shows_what_predict_gives": "transcribe-strokes|translate-video",
    "test_every_view_of_a_writer_opens": "question_run|caption_run",
    # Every job also resumes to the weights of a second run with the same seed.
    "test_a_seed_and_epochs_repeat_exactly_and_leave_the_global_generator_alone": (
        "(?!classify-image|classify-text|generate-text).*"
    ),
    # Every cell also learns to translate.
    "test_every_cell_and_form_of_input_learns_to_tag": ".*'(elman|lstm|peephole|gru.*)'.*",
    # These repeat, on real data or at length, what generated data shows.
    "test_a_real_resnet_and_a_new_head_on_it": "",
    "test_babi_task_1_from_a_few_epochs": "",
}


def is_thorough(name):
    test, _, case = name.removesuffix("]").partition("[")
    return test in _CASES and bool(re.fullmatch(_CASES[test], case))
