// Trains the paper's random forest from the saved images of a project. Labels are points and areas
// of a cell class, and relabelled cells. Cells are detected afresh around them, with mdss's settings.
//
// Script editor: save the image, then run it once (not "for project").
// Command line:  QuPath script train_classifier.groovy --args=P.qpproj [--args=OUT.json]
//
// The forest is saved among the project's classifiers, or as OUT.json. Both engines can use it.

import java.awt.image.BufferedImage
import java.nio.FloatBuffer
import java.nio.IntBuffer
import org.bytedeco.opencv.global.opencv_core
import org.bytedeco.opencv.opencv_core.Mat
import org.bytedeco.opencv.opencv_ml.RTrees
import org.locationtech.jts.geom.Coordinate
import qupath.lib.classifiers.object.ObjectClassifiers
import qupath.lib.objects.PathObjectFilter
import qupath.lib.objects.classes.PathClass
import qupath.lib.projects.ProjectIO
import qupath.lib.regions.ImagePlane
import qupath.lib.roi.GeometryTools
import qupath.lib.scripting.QP
import qupath.lib.scripting.ScriptAttributes
import qupath.opencv.ml.OpenCVClassifiers
import qupath.opencv.ml.objects.OpenCVMLClassifier
import qupath.opencv.ml.objects.features.FeatureExtractors

// A labelled cell is measured among its neighbours, and clear of the edge of the detected area.
final double CONTEXT_UM = 40

def here = new File(getProperty(ScriptAttributes.FILE_PATH)).parentFile
def images = evaluate(new File(here, 'lib/Images.groovy'))
def results = evaluate(new File(here, 'lib/Results.groovy'))
def settings = images.readSettings(new File(here, 'mdss.json'))
def project = args ? ProjectIO.loadProject(new File(args[0]).absoluteFile, BufferedImage) : QP.getProject()
if (project == null)
    throw new IllegalStateException('Open a project first')

def classOf = { settings.label_classes[it.pathClass?.baseClass?.name?.toLowerCase(Locale.ROOT)] }
def factory = GeometryTools.defaultFactory
def centre = {
    def roi = results.nucleus(it)
    factory.createPoint(new Coordinate(roi.centroidX, roi.centroidY))
}

/** The labelled cells of one image, each with its class set. */
def labelledCells = { entry ->
    def imageData = images.failOnLoggedError("Reading ${entry.imageName}") { entry.readImageData() }
    def (labels, others) = results.corrections(imageData.hierarchy, settings).split { classOf(it) }
    def skipped = others*.pathClass.findAll().unique()
    if (skipped)
        println("${entry.imageName}: not cell classes, so not labels: ${skipped.join(', ')}")
    if (!labels)
        return []
    // Larger areas first, so that what is marked inside them wins.
    def places = labels.collect { [it.isAnnotation() ? it.getROI().geometry : centre(it), classOf(it)] }
        .sort { -it[0].area }
    def server = imageData.server
    double margin = server.pixelCalibration.hasPixelSizeMicrons() ?
        CONTEXT_UM / server.pixelCalibration.averagedPixelSizeMicrons : 1
    def around = GeometryTools.union(places.collect { it[0].buffer(margin) })
        .intersection(GeometryTools.createRectangle(0, 0, server.width, server.height))
    def roi = GeometryTools.geometryToROI(around, ImagePlane.defaultPlane)
    def cells = images.detect(server, roi, settings, images.knownImage(settings, entry))
    server.close()
    def tree = results.index(cells) { it.getROI() }
    for (place in places) {
        def (geometry, name) = place
        tree.query(geometry.envelopeInternal)
            .findAll { geometry.intersects(geometry.dimension == 2 ? centre(it) : it.getROI().geometry) }
            .each { it.pathClass = PathClass.fromString(name) }
    }
    cells.findAll { it.pathClass }.sort { it.getROI().centroidX }
}

def cells = project.imageList.findAll { it.hasImageData() }.collectMany(labelledCells)
def counts = cells.countBy { it.pathClass.name }
def names = settings.class_names.findAll { it in counts }
if (names.size() < 2)
    throw new IllegalStateException("Label cells of two or more of ${settings.class_names}; found ${counts}")
def missing = settings.features.findAll { name -> !cells.any { it.measurementList.containsKey(name) } }
if (missing)
    throw new IllegalStateException("The cells lack measurements: ${missing.take(5).join(', ')}")

def extractor = FeatureExtractors.createMeasurementListFeatureExtractor(settings.features)
def samples = new Mat(cells.size(), extractor.nFeatures(), opencv_core.CV_32FC1)
def targets = new Mat(cells.size(), 1, opencv_core.CV_32SC1)
extractor.extractFeatures(null, cells, (FloatBuffer) samples.createBuffer())
((IntBuffer) targets.createBuffer()).put(cells.collect { names.indexOf(it.pathClass.name) } as int[])
def forest = OpenCVClassifiers.createStatModel(RTrees)
forest.train(forest.createTrainData(samples, targets, null, false))

def classes = names.collect { PathClass.fromString(it) }
def classifier = OpenCVMLClassifier.create(forest, PathObjectFilter.DETECTIONS_ALL, extractor, classes)
def stamp = new java.text.SimpleDateFormat('yyyy-MM-dd HHmmss').format(new Date())
def file = args.size() > 1 ? new File(args[1]) :
    project.path.resolveSibling("classifiers/object_classifiers/mdss forest ${stamp}.json").toFile()
file.absoluteFile.parentFile.mkdirs()
ObjectClassifiers.writeClassifier(classifier, file.toPath())
println("Trained on ${counts}; saved as ${file}")
