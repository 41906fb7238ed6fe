"""The attributes of scikit-learn's and imbalanced-learn's estimators that the readers account for.

`core/models/claims.py` explains the marks.
"""

CLAIMS = {
    # Names of columns and classes, settings that list choices or columns, and the folds and scores
    # of cross-validation.
    "object": """
        classes_ n_classes_ feature_names_in_ n_iter_ class_weight class_weight_ cv alphas Cs
        l1_ratio l1_ratios monotonic_cst interaction_cst categorical_features estimator_params
        scoring -scorer_ -memory -_metadata_request -_sklearn_output_config -_label_encoder
        -_label_binarizer -label_binarizer_ -le_
    """,
    # Those that hold other estimators.
    "Pipeline": "steps",
    "FeatureUnion": "transformer_list transformer_weights",
    "ColumnTransformer": """
        transformers transformers_ transformer_weights _columns _remainder
        -_transformer_to_input_indices -output_indices_
    """,
    "BaseSearchCV": """
        param_grid param_distributions best_params_ cv_results_ n_resources_ n_candidates_
        -_checked_cv_orig
    """,
    "BaseThresholdClassifier": "thresholds cv_results_ -_curve_scorer",
    "CalibratedClassifierCV": "-calibrated_classifiers_",
    "_BaseHeterogeneousEnsemble": """
        estimators weights stack_method_ _n_feature_outs -estimators_ -named_estimators_
    """,
    "OneVsOneClassifier OutputCodeClassifier": "code_book_ pairwise_indices_",
    "SelfTrainingClassifier": "transduction_ labeled_iter_",
    "RFE SequentialFeatureSelector": "support_ ranking_ cv_results_",
    "IterativeImputer": "-imputation_sequence_ -_estimator _is_empty_feature _min_value _max_value",
    "BaseSampler": "sampling_strategy sampling_strategy_ sample_indices_",
    "SMOTENC SMOTEN": "categorical_features_ continuous_features_",
    # Trees.
    "BaseDecisionTree": "-tree_",
    "BaseForest": "estimators_/ samplers_/ -pipelines_ oob_decision_function_ oob_prediction_",
    "BaseBagging": """
        estimators_/ estimators_features_ -_seeds oob_decision_function_ oob_prediction_
    """,
    "BaseWeightBoosting": """
        estimators_/ samplers_/ -pipelines_ estimator_weights_ estimator_errors_
    """,
    "BaseGradientBoosting": "estimators_/ init_/ -_loss train_score_ oob_improvement_ oob_scores_",
    "BaseHistGradientBoosting": """
        -_predictors -_bin_mapper -_preprocessor -_loss -_scorer _baseline_prediction train_score_
        validation_score_ is_categorical_ _is_categorical_remapped
    """,
    # Those that keep rows.
    "NeighborsBase KNNImputer": "-_fit_X -_y -_tree -_mask_fit_X _valid_mask",
    "BaseLibSVM": """
        -support_vectors_ support_ _n_support dual_coef_ _dual_coef_ intercept_ _intercept_ _probA
        _probB _num_iter shape_fit_
    """,
    "KernelRidge KernelPCA": """
        -X_fit_ dual_coef_ eigenvalues_ -eigenvectors_ -X_transformed_fit_ -_centerer
    """,
    "GaussianProcessRegressor _BinaryGaussianProcessClassifierLaplace": """
        -X_train_ y_train_ -L_ alpha_ pi_ W_sr_ _y_train_mean _y_train_std kernel_
    """,
    "BaseLabelPropagation": "-X_ label_distributions_ transduction_",
    "Nystroem": "-components_ -normalization_ component_indices_",
    # Those that keep single values.
    "_BaseEncoder": """
        categories -categories_ drop drop_idx_ _drop_idx_after_grouping _n_features_outs encodings_
        target_mean_ _missing_indices _infrequent_indices _default_to_infrequent_mappings
    """,
    "CountVectorizer HashingVectorizer TfidfTransformer": """
        vocabulary -vocabulary_ stop_words -stop_words_ ngram_range -_tfidf idf_
    """,
    "MinMaxScaler MaxAbsScaler": """
        feature_range -data_min_ -data_max_ -max_abs_ -data_range_ -min_ -scale_
    """,
    "QuantileTransformer": "-quantiles_ references_",
    "KBinsDiscretizer": "-bin_edges_ n_bins n_bins_ -_encoder",
    "SplineTransformer": "-bsplines_",
    "IsotonicRegression": "-X_thresholds_ y_thresholds_ -f_",
    # Those that keep sums.
    "LinearModel LinearClassifierMixin BaseSGD _GeneralizedLinearRegressor": """
        coef_ intercept_ singular_ X_offset_ X_scale_ sigma_ lambda_ scores_ alpha alpha_ alphas_
        cv_alphas_ mse_path_ criterion_ active_ coef_path_ coefs_paths_ Cs_ C_ l1_ratio_ l1_ratios_
        outliers_ cv_results_ dual_gap_ _expanded_class_weight _standard_coef _standard_intercept
        _average_coef _average_intercept -_loss_function_ -loss_function_ -_base_loss
    """,
    "_BaseNB": """
        priors class_prior theta_ var_ class_count_ class_prior_ class_log_prior_ feature_count_
        feature_all_ feature_log_prob_ category_count_ n_categories_ min_categories
    """,
    "LinearDiscriminantAnalysis QuadraticDiscriminantAnalysis NearestCentroid": """
        priors priors_ class_prior_ means_ xbar_ covariance_ scalings_ rotations_ centroids_
        explained_variance_ratio_ within_class_std_dev_ deviations_
    """,
    "DummyClassifier DummyRegressor": "class_prior_ constant_",
    "_BaseKMeans": "cluster_centers_ labels_ _counts",
    "StandardScaler RobustScaler": "mean_ var_ scale_ n_samples_seen_ -center_ quantile_range",
    "PowerTransformer": "lambdas_ -_scaler",
    "_BaseImputer": "statistics_ -indicator_",
    "MissingIndicator": "features_",
    "_BasePCA TruncatedSVD": """
        mean_ var_ components_ singular_values_ explained_variance_ explained_variance_ratio_
        n_samples_seen_
    """,
    "_BaseFilter VarianceThreshold": "scores_ pvalues_ variances_",
    # Their numbers are drawn at random.
    "BaseRandomProjection RBFSampler SkewedChi2Sampler PolynomialCountSketch": """
        -components_ -inverse_components_ -random_weights_ -random_offset_ -indexHash_ -bitHash_
    """,
    # Networks. A Boltzmann machine is listed as unread as a whole.
    "BaseMultilayerPerceptron BernoulliRBM": """
        hidden_layer_sizes -coefs_ -intercepts_ -_best_coefs -_best_intercepts -_optimizer
        loss_curve_ validation_scores_ -components_ -intercept_hidden_ -intercept_visible_
        -h_samples_ -_coef_indptr -_intercept_indptr
    """,
}
