//! An open socket lasts only as long as its provider confirms the login.
