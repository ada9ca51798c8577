"""One exercise for each lesson from 02 to 16, judged by what the learner's file sends."""
