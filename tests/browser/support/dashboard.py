"""An ordinary Streamlit app. All that it shows comes over its WebSocket."""

import streamlit as st

st.title("Orders")
st.write(f"Logged in as {st.context.headers.get('X-User')}")
if st.button("Add one"):
    st.session_state.orders = st.session_state.get("orders", 0) + 1
st.write(f"Orders so far: {st.session_state.get('orders', 0)}")
if upload := st.file_uploader("Import"):
    st.write(f"Imported {upload.getvalue().decode()}")
