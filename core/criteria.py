"""The constants that decide a check or a verdict, each with its unit and its source.

"The first set" is `benchmarks.spoiled` and `benchmarks.correct`, which docs/checks.md describes.
"Chosen by hand" means that no derivation or benchmark is on record. The thresholds that users can
change are in `thresholds`. Constants that only size the work stay beside their code.
"""

from rowleak.core.result import CheckName, DisclosureKind
from rowleak.core.thresholds import HIGH, MEDIUM, Threshold

# --- Error rates of the verdict ---

# Probability of claiming a leak where there is none. Our convention.
VERDICT_ALPHA = 0.05
# Probability: the part of VERDICT_ALPHA that is spent on groups. Chosen by hand.
GROUPS_ALPHA = 0.015
# AUC plus TPR that a later attack must add to be ranked above an earlier one. It is less than the
# sampling error on a table of ordinary size. Chosen by hand.
CREDIT_MIN_GAIN = 0.002
# Share of the whole leak that a later file attack must add to be credited with it. Chosen by hand.
CREDIT_MIN_SHARE_ADDED = 0.1
# The lowest risk level that is still reported when each check fails. Wrong inputs hide most of a
# leak, so a lower finding may understate it badly. Our convention.
LEVEL_THAT_STANDS: dict[CheckName, int] = {
    "sides": HIGH,
    "trained_on_members": HIGH,
    "control": HIGH,
    "attacks": MEDIUM,
    "whole_file": MEDIUM,
}
# Probability in each tail of a 95% interval. Our convention.
INTERVAL_TAIL = 0.025
# People on each side that a group needs to be named and measured. Ten is the usual minimum cell
# count in published statistics. Our convention.
GROUP_MIN_PEOPLE = 10
# Groups of one column that are measured separately. Chosen by hand.
GROUP_MAX_COUNT = 100
# Distinct values above which a numeric column is grouped by quintile. Chosen by hand.
GROUP_MAX_DISTINCT_NUMBERS = 20

# --- Differential privacy ---

# Probability: the δ at which the lower bound on ε is stated, as is customary. Our convention.
AUDIT_DELTA = 1e-5
# Probability that a repair lists a category or class because of one person. docs/privacy.md shows
# how it is spent. Our convention.
LISTING_DELTA = 1e-6
# Probability that discrete noise can add to δ. Derived in docs/privacy.md.
DISCRETE_DELTA = 1e-7

# --- The `sides` check and the blind baseline ---

# Standard errors by which copies across the sides must exceed copies among the members. Chance gets
# this far once in 4,000 audits. Set on the first set.
OVERLAP_MIN_Z = 3.5
# Share of the non-members that must be such copies. Each is a false positive, so this is half of
# the 1% FPR. Our convention.
OVERLAP_MIN_SHARE = 0.005
# The chance below which a weight, exposure or offset that all the non-members share is taken for a
# placeholder. Chosen by hand.
PLACEHOLDER_ALPHA = 1e-6
# Rows on each side below which no blind baseline is measured. Chosen by hand.
BASELINE_MIN_ROWS = 10
# Factor on the baseline's separation (d-prime), since a real model could make more of the same
# difference than the crude guessers do. Chosen by hand.
BASELINE_HEADROOM = 1.5
# Divisor of the tail probability for guessers that are trained on membership. Cross-validation
# doubles their variance under the null, and this keeps false alarms under 1% of fair splits. Chosen
# by hand.
BASELINE_TAIL_DIVISOR = 8

# --- The `trained_on_members` check: unknown values and swapped sides ---

# Share of the members that may have a category or label that the model never saw, as when a
# validation split hid a few. Set on the first set.
UNKNOWN_MAX_SHARE = 0.05
# Probability of taking correct sides for swapped. It is far below the 3% of correct audits that all
# checks together may fail. Chosen by hand.
SWAPPED_ALPHA = 0.002

# --- The `trained_on_members` check: predictions against labels ---

# Standard errors by which a model must be worse than a constant. Also the multiple of sampling
# noise that is taken off the variance between bands. Set on the first set.
MISFIT_MIN_Z = 3.0
# Share of a constant's loss by which a model must differ from it. Also the balanced accuracy above
# chance that excuses poor probabilities. Set on the first set.
MISFIT_MARGIN = 0.05
# Standard errors of correlation between predictions and labels. Unrelated labels get this far once
# in 40 audits. Set on the first set.
MISFIT_MIN_SKILL_Z = 2.0
# Share of the labels that a quantile regressor leaves on each side of its predictions. Set on the
# first set.
MISFIT_MIN_QUANTILE = 0.005
# Quantile bands of predicted probability in which a class's frequency is measured. Set on the first
# set.
MISFIT_BANDS = 20
# Share of the variance between those bands that an isotonic fit must explain. Set on the first set.
MISFIT_MIN_RISING_SHARE = 0.75
# With no file, the standard errors by which the members' mean answer may differ from their mean
# label. Subsampled forests reach 0.8. Set on the first set.
CALIBRATION_MAX_Z = 1.0
# That difference, in standard deviations of the label, is always allowed, since an optimiser stops
# short by as much however many rows there are. Chosen by hand.
CALIBRATION_GAP = 0.03
# Factor by which a class must seem to outweigh the commonest for class weights to be assumed.
# Balancing classes of 40% and 60% gives this. Chosen by hand.
CALIBRATION_MIN_WEIGHT = 1.5
# Slope of the members' labels on their answers that is then needed too. Ensembles with class
# weights have 1.2 or more, and leaky ones on rows in a wrong form about 1. Set on the first set.
CALIBRATION_CAUTIOUS_SLOPE = 1.1
# Share of the answers' standard deviation that a column must explain to be tested on its own. Set
# on the first set's tables, served.
CALIBRATION_MIN_EFFECT = 0.2
# Standard errors by which the members' labels may fall short of that column's effect. It is small
# because training fits these very labels. Set as the last one was.
CALIBRATION_MAX_COLUMN_Z = 0.75
# The variance of the labels between a column's ranges, over that by chance, from which the answers
# must follow the best column. Set as the last two were.
IGNORED_MIN_F = 10.0
# How much they must follow it, as a share of the column that they follow most. Extra trees reach
# only 0.34. Set likewise.
IGNORED_MAX_SHARE = 0.25
# How far from a half the share of labels below a regressor's answers is: less than the first for a
# median, and more than the second for another quantile. Chosen by hand.
CALIBRATION_MEDIAN_DISTANCE, CALIBRATION_TAIL_DISTANCE = 0.05, 0.2

# --- The `trained_on_members` check: the leaves of trees ---

# Share of the training rows that may be absent or in another leaf, as after dropping blank labels
# or rounding in an export. Set on the first set.
LEAVES_MAX_MISSING_SHARE = 0.02
# Share of the shortfall that shuffled memberships leave. A wrong split leaves about all of it, and
# the right one none. Set on the first set.
LEAVES_MAX_SHARE_OF_SHUFFLED = 0.25
# Rows for each tree that may always be missing, having been rounded across a threshold. Set on the
# first set.
LEAVES_MAX_ROUNDED_ROWS = 2
# Rows that a tally's group needs to be used as a sum. Smaller ones are biased by which rows were
# sampled. Set on the first set.
LEAVES_MIN_TALLY_ROWS = 12
# Factor on the noise (1 - s) / s that subsampling a share s adds. Noise is in units of a sum's
# variance over the members. Set on the first set.
LEAVES_NOISE_FACTOR = 3.0
# Noise, in those units, that is always allowed. Set on the first set.
LEAVES_NOISE_FLOOR = 0.1
# Noise, in those units, allowed for sample weights: their squared coefficient of variation. Set on
# the first set.
LEAVES_NOISE_OF_WEIGHTS = 4.0
# Standard errors allowed on a recorded row count, and on the slope of labels on leaf means.
# Chosen by hand.
LEAVES_MAX_Z = 4
# Slope of the members' labels on their leaves' means, which is at most 1 in theory. Chosen by hand.
LEAVES_MAX_MEANS_SLOPE = 1.5
# Rows that shuffled memberships must leave unaccounted for, and the factor by which the members
# must do better, for the leaves' counts to confirm them. Chosen by hand.
LEAVES_CONFIRMING_ROWS, LEAVES_CONFIRMING_FACTOR = 10, 10
# Fitted mean weight of the heaviest class above which class weights, or row weights, are inferred.
# Chosen by hand.
LEAVES_MIN_CLASS_WEIGHT, LEAVES_MIN_ROW_WEIGHT = 1.2, 1.4
# Ratio of the heaviest class's weight to the lightest's that means class weights, and the least
# weight that the lightest may then have. Chosen by hand.
LEAVES_MIN_WEIGHT_RATIO, LEAVES_MIN_LIGHTEST_WEIGHT = 1.3, 0.4
# Probability that a conclusion about the slope of the leaves' sums is due to chance. Set on the
# first set.
SLOPE_ALPHA = 1e-4
# Noise, in units of a sum's variance, that is put down to rounding. Set on the first set.
SLOPE_ROUNDING_NOISE = 1e-4
# Standard deviations beyond which an equation is taken for misread, and left out. Set on the first
# set.
SLOPE_OUTLIER_Z = 6

# Slope of the leaves' sums on the members' sums, above which the members are confirmed and below
# which another split is suspected. Derived: midway between 0 (wrong) and 1 (right).
SLOPE_OF_MEMBERS = 0.5
# Slope below which a weighted model has training rows that the table lacks. Chosen by hand.
SLOPE_OF_COMPLETE_TABLE = 0.75
# Slope below which a model with extra rows is taken for a refit on the whole table. Chosen by hand.
SLOPE_OF_REFIT = 0.25

# --- The `trained_on_members` check: stored rows, sums and linear models ---

# Non-members' rows that may be saved beside a model as an example of its input. Set on the first
# set.
STORED_MAX_EXAMPLE_ROWS = 10
# Share of the stored rows that may match a non-member, as near copies of members do. Set on the
# first set.
STORED_MAX_NON_MEMBER_SHARE = 0.01
# Stored rows needed to confirm the members. Fewer could match by chance. Set on the first set.
STORED_MIN_ROWS = 30
# Share of a model's rows that the table may lack, as when a few labels are blank. Set on the first
# set.
STORED_MAX_MISSING_SHARE = 0.05
# Equations needed to confirm or contradict the members. Set on the first set.
SUMS_MIN_EQUATIONS = 3
# Mean squared residual, relative to that of random members, below which sums confirm the members.
# It is reached when one row in 400 is on the wrong side. Set on the first set.
SUMS_BALANCED_RATIO = 0.01
# Largest squared residual, in the same unit, that a step fitted on other rows may leave. Also the
# factor by which all rows must fit better than the members to show a refit. Set on the first set.
SUMS_UNBALANCED_RATIO = 50.0
# Given weights or offsets are wrong if they leave the leaves more than this share of the residuals
# that shuffled ones do. Right ones give 0, and wrong ones about 1. Chosen by hand.
ARGUMENTS_MAX_RESIDUAL_RATIO = 0.4
# Where trees may have sampled their rows, the standard errors by which more than half of the leaves
# must fit worse than with one value for all rows. Chosen by hand, as is the fewest leaves compared.
ARGUMENTS_MAX_Z = 2
ARGUMENTS_MIN_EQUATIONS = 10
# Trees that record no counts saw every member if their leaves' total size is this near the
# members'. Chosen by hand, between the noise of wrong weights and a subsample of 0.9.
ARGUMENTS_MAX_SHARE_GAP = 0.07
# Standard deviations by which a recorded total weight may differ from that of as many random rows
# as there are members. Chosen by hand.
TOTAL_WEIGHT_MAX_Z = 5
# Variance of sample weights, with a mean of one, that a predictor may have had. No file records
# them. Chosen by hand.
WEIGHTS_MAX_VARIANCE = 0.5
# Probability of wrongly doubting a predictor that had such weights. Chosen by hand.
WEIGHTS_ALPHA = 0.005
# Variance of row weights that is put down to an optimiser stopping short. Chosen by hand.
EQUATIONS_TOLERATED_VARIANCE = 0.02
# Share of the mean variance that is added to each equation's, so that nearly collinear equations do
# not magnify an optimiser's tolerance. Chosen by hand.
EQUATIONS_RIDGE = 0.02
# Factor by which the mean weight may differ from one, which rescales the penalty. Chosen by hand.
EQUATIONS_MAX_SCALE = 10.0
# Share of the mean weight. With less, a class that contradicts the model would vanish. Chosen by
# hand.
EQUATIONS_MIN_CLASS_WEIGHT = 0.05
# Degrees of freedom that must remain if class weights are fitted. Chosen by hand.
EQUATIONS_MIN_FREEDOM = 2.5
# Share of the predictions' spread by which a retrained model may differ and still reproduce them.
# Chosen by hand.
RETRAINED_MAX_DIFFERENCE = 0.003
# Where training is random: a model's mean distance from retrained copies, over their mean distance
# from each other. Set on the first set's tables, where it is about 1 with the right inputs.
COPIES_MAX_DISTANCE_RATIO = 1.7
# Share of the predictions' spread within which a model is like those copies, however close they
# are to each other. Chosen by hand.
COPIES_MIN_DISTANCE = 0.1
# Share of mixed leaves that must match the members, or be fractions, for answers to be taken as one
# tree's. Set on `benchmarks.held_out` with seed 0.
SERVED_MIN_LEAF_SHARE = 0.75
# Rounding error times the root of a leaf's size, in standard deviations of the label (or in
# probability), above which a match confirms nothing. Chosen by hand.
SERVED_MAX_ROUNDING = 0.01
# Variance of row weights that a linear model's answers may leave unexplained. It is more than a
# file may, since the optimiser is unknown. A wrong split usually leaves 0.25 or more, and
# stochastic gradient descent up to 0.13. Set on the first set's tables, served.
SERVED_TOLERATED_VARIANCE = 0.2
# Mixed leaves needed, since fewer could match by chance. Set on `benchmarks.held_out` with seed 0.
SERVED_MIN_LEAVES = 3

# --- The `control` check ---

# Probability that sampling alone puts a correct audit's AUC so far below the references'. Set on
# the first set.
CONTROL_ALPHA = 0.002
# Share of the references' AUC above 0.5 that the model must show. Set on the first set.
CONTROL_MIN_LEAK_SHARE = 0.5
# Share of the references' held-out skill that the model must have on its training rows. Set on the
# first set.
CONTROL_MIN_SKILL_SHARE = 0.9
# Standard errors by which its skill must fall short of that. Chosen by hand.
SKILL_MIN_Z = 3
# Likeness of the model's predictions to the references', where 1 is the same. Set on the first set.
CONTROL_MIN_LIKENESS = 0.7
# Cosine between the non-members' prediction residuals and label residuals. It is under 0.3 for true
# non-members, and over 0.5 if half of them trained the model. Set on the first set.
CONTROL_MAX_RESIDUAL_COSINE = 0.4

# --- The `attacks` check: weights and offsets that show in a recorded loss ---

# Relative error of a loss that was added up in single precision. Chosen by hand.
RECORDED_LOSS_ROUNDING = 1e-5
# Absolute error of the losses for which CatBoost approximates exp and log, for labels up to 1.
# Chosen by hand, above the errors of models with no baseline.
CATBOOST_LOSS_ERROR = 2e-4
# Absolute error of a leaf's value in CatBoost's first tree, before shrinkage. Chosen likewise.
CATBOOST_LEAF_ERROR = 1e-6
# Multiple of its copies' root mean square by which a network's loss curve may depart from what
# unweighted members give. Chosen by hand.
LOSS_CURVE_FACTOR = 4.0

# --- The `whole_file` check, and matching a file's contents against the table ---

# Squared separation (d-prime) that unread numbers may give. Against k means over n rows, a share p
# of them members, the best test reaches k / (n p (1 - p)). This value would raise an AUC of 0.500
# to 0.549, and one of 0.590 to 0.602. Our convention.
UNREAD_MAX_SQUARED_SEPARATION = 0.03
# Numbers that may go unread however small the table: a threshold and a few scores. Chosen by hand.
UNREAD_ALWAYS_ALLOWED = 10
# Probability that strangers' rows would match the table as often as the stored rows do. Chosen by
# hand.
MATCH_ALPHA = 0.02
# Share of the stored rows whose matching is enough, whatever that probability. Chosen by hand.
MATCH_SUFFICIENT_SHARE = 0.9
# Distinct values up to which a text column holds categories, and not names or ids. Chosen by hand.
MATCH_MAX_CATEGORIES = 20
# Words in a name, an id or an address. Chosen by hand.
MATCH_MAX_NAME_WORDS = 5
# Values below which a list is taken for settings, and not for a column of data. Chosen by hand.
MATCH_MIN_LIST_LENGTH = 10
# Rows in a table of summary statistics. Chosen by hand.
MATCH_MAX_STATISTICS_ROWS = 12

# --- Twins ---

# Share of the rows or people that train a twin: the usual 80/20 split. Our convention.
TWIN_TRAINED_SHARE = 0.8
# Training rows or people that a twin needs. Chosen by hand.
TWIN_MIN_PEOPLE = 25
# Distance from 0.5 of the probability that one model fits a training row better than the other
# does. Twins of the benchmark's models stay within it. Chosen by hand.
TWIN_MAX_FIT_DIFFERENCE = 0.15
# Standard deviations of the errors within which two errors tie. Otherwise a slight shift in one
# large leaf would be a win for every row in it. Chosen by hand.
TWIN_TIE_WIDTH = 0.2
# Share of the twin's gain in skill on rows it saw that the model must show. A model that saw half
# of the rows shows half. Chosen by hand.
TWIN_MIN_GAIN_SHARE = 0.7

# --- Direct disclosures ---

# The least risk that each kind of disclosure sets, most serious first. Our convention.
DISCLOSURE_RISKS: dict[DisclosureKind, Threshold | None] = {
    "rows": "high",
    "identifiers": "high",
    "values": "medium",
    "small_cells": "medium",
    "summaries": None,
}
# People whose texts or numbers a file must hold before they set a risk. Our convention.
DISCLOSURE_MIN_PEOPLE = 10
# Probability that so many of a list's numbers equal ids by chance. Chosen by hand.
IDS_ALPHA = 1e-3
# Upper end of the log-uniform distribution that is assumed for counts and settings. Chosen by hand.
IDS_LARGEST_SETTING = 1e9
# Numbers equal to ids that make a list one of ids, given IDS_MIN_SHARE. Chosen by hand.
IDS_MIN_MATCHES = 10
# Share of such a list that must be ids. Chosen by hand.
IDS_MIN_SHARE = 0.9
# Characters. A shorter text equals an id by chance too readily. Chosen by hand.
IDS_MIN_LENGTH = 3
# Probability that chance brings a row's cells together in unordered numbers. Chosen by hand.
ROWS_ALPHA = 1e-4
# Cells of a row that must be found. Chosen by hand.
ROWS_MIN_CELLS = 3
# Share of the rows found that may be there by chance. Chosen by hand.
ROWS_MAX_FALSE_SHARE = 0.05
# Distinct numbers other than 0 and 1 that a line of text needs to count as a row. Chosen by hand.
ROWS_MIN_NUMBERS = 3
# Probability that a list matches a column by chance, shared among all such pairs. Chosen by hand.
NUMBERS_ALPHA = 0.01
# Matches that make an unclaimed list a column's values, given NUMBERS_MIN_SHARE. Chosen by hand.
NUMBERS_MIN_MATCHES = 10
# Share of such a list that must match. Chosen by hand.
NUMBERS_MIN_SHARE = 0.9
# Share of a tree model's thresholds that must be cells. Trees that split midway between two cells
# have far fewer. Chosen by hand.
NUMBERS_MIN_THRESHOLD_SHARE = 0.8
# Cells on each side of a number from which a column's density is estimated. Chosen by hand.
NUMBERS_DENSITY_NEIGHBOURS = 5
# Share of the predictions that must equal a mean of labels for all to be taken for means. Chosen by
# hand.
ANSWERS_MIN_MEAN_SHARE = 0.75
# Probability that so many predictions equal such a mean by chance. Chosen by hand.
ANSWERS_ALPHA = 1e-3
# Share of a prediction's distance from the median label by which it is assumed to err. Chosen by
# hand.
ANSWERS_MIN_ERROR_SHARE = 0.1
# Relative error of a double-precision prediction after a solver's arithmetic. Chosen by hand.
ANSWERS_DOUBLE_TOLERANCE = 1e-9
# Probability that a second person has an equal row, below which equal rows are copies. Chosen by
# hand.
COPIES_ALPHA = 1e-3

# --- Secrets ---

# Probability that an attack must give a value for it to count as found with confidence. Our
# convention.
SECRET_MIN_CONFIDENCE = 0.9
# Probability that sides from one population are taken to differ in a secret. Chosen by hand.
SECRET_DRIFT_ALPHA = 1e-3

# --- Versions ---

# Probability of a false claim about the people who were added or removed, over all the releases,
# groups and attacks. It is half of VERDICT_ALPHA, which leaves the rest for those who were kept.
CHANGES_ALPHA = 0.025
# Probability that forgotten people are taken to be remembered. Chosen by hand.
FORGOTTEN_ALPHA = 0.01

# Two versions whose tables may hide a change: see `assessments/versions/consistency.py`.
# A recorded row count that is off by more than this share comes from the recipe, as from a split.
VERSIONS_MAX_MISCOUNT = 0.05
# Answers that differ by less than this share of their spread differ only by rounding.
VERSIONS_SAME_ANSWERS = 1e-6
# Training both recipes again must give at least this share of the difference between the versions.
VERSIONS_MIN_EXPLAINED = 0.01
