"""What a running lesson uses: start-up, the model, tracing, storage, chat and display."""
