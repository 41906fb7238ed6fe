"""Reference models: trained like the audited model, on rows that we choose.

The literature calls them shadow models. They show how a model answers a row that trained it, and
how it answers the same row otherwise. See Shokri, Stronati, Song and Shmatikov (2017), "Membership
Inference Attacks Against Machine Learning Models".

In this package the "target" is the audited model. A row is "inside" a reference that was trained on
it, and "outside" the others.

There are three steps, with plain data between them. `plan` makes a task of each reference. A task
is trained wherever there is room, or its outputs are found in a store. `training` combines them.
"""
