"""How well the attacks did. This is the only part of an audit that sees who is a member."""
